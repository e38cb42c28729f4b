#include "client/grpc/piece_senders.h"

#include <algorithm>
#include <stop_token>
#include <utility>

#include "client/grpc/pages.h"

namespace lutd::client {

class PieceSenders::Job final : public PendingRequest {
 public:
  enum class State : uint8_t { kQueued, kRunning, kDone };

  Job(PieceSenders& senders, Splitter::Piece piece, const Request& request,
      std::span<std::byte> untouched)
      : senders_(senders), piece_(std::move(piece)), request_(request), untouched_(untouched) {
    request_.lookups = {&piece_.lookup, 1};
  }

  // Waits for its thread, which may be reading the caller's inputs or writing to its output.
  ~Job() override {
    abandoned_.request_stop();
    MutexLock lock(senders_.mutex_);
    while (state == State::kRunning) senders_.job_left_.wait(lock);
    std::erase(senders_.queue_, this);
  }

  AttemptResult Finish() override {
    MutexLock lock(senders_.mutex_);
    while (state != State::kDone) senders_.job_left_.wait(lock);
    return result_;
  }

  const absl::Status& Run(size_t channel) {
    sent_ = senders_.call_.StartOnChannel(request_, channel, abandoned_.get_token());
    Prefault(untouched_);  // While the daemon is at work.
    result_ = sent_->Finish();
    reply = std::move(sent_->reply);
    if (result_.status.ok() && request_.output != nullptr && reply.results.size() == 1 &&
        LengthOf(reply.results[0].bytes) == request_.result_bytes) {
      Flatten(reply.results[0].bytes, request_.output);
      reply.results[0].bytes = {Bytes(request_.output, request_.result_bytes)};
    }
    return result_.status;
  }

  State state = State::kQueued;  // Guarded by the senders' mutex.

 private:
  PieceSenders& senders_;
  const Splitter::Piece piece_;
  Request request_;
  const std::span<std::byte> untouched_;
  std::stop_source abandoned_;
  std::unique_ptr<PendingRequest> sent_;  // Owns what `reply` points to.
  AttemptResult result_;
};

PieceSenders::PieceSenders(const Call& call, std::span<std::byte> fresh)
    : call_(call), fresh_(fresh) {
  AskForHugePages(fresh);
}

PieceSenders::~PieceSenders() {
  const MutexLock lock(mutex_);
  is_ending_ = true;
  job_queued_.notify_all();
}

std::unique_ptr<PendingRequest> PieceSenders::Start(Splitter::Piece piece, const Request& request) {
  auto job =
      std::make_unique<Job>(*this, std::move(piece), request, TakePagesFor(request.result_bytes));
  const MutexLock lock(mutex_);
  if (next_channel_ < Connection::kChannels &&
      threads_.Start([this, channel = next_channel_] { Work(channel); })) {
    ++next_channel_;
    ++working_threads_;
  }
  if (working_threads_ == 0) {  // The system has no thread to spare.
    job->Run(0);
    job->state = Job::State::kDone;
  } else {
    queue_.push_back(job.get());
    job_queued_.notify_one();
  }
  return job;
}

// Goes on to the end of a huge page, since two threads that faulted on one would both clear it.
std::span<std::byte> PieceSenders::TakePagesFor(uint64_t result_bytes) {
  started_bytes_ += result_bytes;
  const auto start = reinterpret_cast<uintptr_t>(fresh_.data());
  const uint64_t end = CeilDiv(start + started_bytes_, kHugePageBytes) * kHugePageBytes - start;
  const uint64_t first = std::exchange(taken_bytes_, std::min<uint64_t>(end, fresh_.size()));
  return fresh_.subspan(first, taken_bytes_ - first);
}

void PieceSenders::Work(size_t channel) {
  for (MutexLock lock(mutex_);;) {
    while (queue_.empty() && !is_ending_) job_queued_.wait(lock);
    if (is_ending_) return;
    Job& job = *queue_.front();
    queue_.pop_front();
    job.state = Job::State::kRunning;
    lock.Unlock();
    const bool is_unavailable = absl::IsUnavailable(job.Run(channel));
    lock.Lock();
    // The daemon may have no room for this connection, or for so many calls. Then the other threads
    // carry on without this one. The last reports the error, and so leaves retries to the caller.
    const bool gives_up = is_unavailable && working_threads_ > 1;
    job.state = gives_up ? Job::State::kQueued : Job::State::kDone;
    job_left_.notify_one();
    if (gives_up) {
      --working_threads_;
      queue_.push_front(&job);
      job_queued_.notify_one();
      return;
    }
  }
}

}  // namespace lutd::client
