#include "server/rpc/transport/crew.h"

#include <chrono>
#include <thread>
#include <utility>

#include "common/macros.h"

namespace lutd::rpc {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kTimeAwake{250};
constexpr std::chrono::milliseconds kDeputyInterval{1};
constexpr std::chrono::seconds kTimeUnused{10};  // After which a follower ends.

}  // namespace

void Crew::Start(Look look) {
  look_ = std::move(look);
  Relieve();
  LUTD_CHECK(threads_.size() != 0);  // Nothing would try again.
}

void Crew::Relieve() {
  const Lock lock(mutex_);
  if (leader_ == Leader::kNone) Promote();
}

// At the limit on threads, the next to finish its job leads.
void Crew::Promote() {
  if (followers_ != 0) {
    vacant_.notify_one();
  } else if (threads_.size() >= max_threads_ || !threads_.Start([this] { Work(); })) {
    return;
  }
  leader_ = Leader::kCalled;
}

void Crew::Work() {
  for (Lock lock(mutex_); AwaitLead(lock); lock.lock()) {
    leader_ = Leader::kAwake;
    lock.unlock();
    Job job = look_(/*may_sleep=*/false);
    const bool has_waited = job != nullptr;
    for (const auto bedtime = Clock::now() + kTimeAwake; !job && Clock::now() < bedtime;) {
      std::this_thread::yield();
      job = look_(/*may_sleep=*/false);
    }
    lock.lock();
    if (!job) {
      leader_ = Leader::kAsleep;
      lock.unlock();
      job = look_(/*may_sleep=*/true);
      lock.lock();
    }
    if (!job) {
      leader_ = Leader::kDone;
      vacant_.notify_all();
      return;
    }
    leader_ = Leader::kNone;
    ++jobs_;
    // One job that had to wait is chance. Two in a row are a queue.
    const bool is_behind = std::exchange(last_job_waited_, has_waited) && has_waited;
    if (is_behind || !has_deputy_) Promote();
    lock.unlock();
    std::exchange(job, nullptr)();
  }
}

// An empty place is left to the thread that comes back from its job, unless another is called.
bool Crew::AwaitLead(Lock& lock) {
  if (leader_ == Leader::kNone) return true;
  ++followers_;
  bool is_unused = false;
  while (leader_ != Leader::kCalled && leader_ != Leader::kDone && !is_unused) {
    if (leader_ != Leader::kAsleep && !has_deputy_) {
      Deputize(lock);
    } else {
      is_unused = vacant_.wait_for(lock, kTimeUnused) == std::cv_status::timeout && followers_ > 1;
    }
  }
  --followers_;
  return leader_ == Leader::kCalled;
}

// A job that began since the last look will most likely end soon.
void Crew::Deputize(Lock& lock) {
  has_deputy_ = true;
  const uint64_t jobs_before = jobs_;
  vacant_.wait_for(lock, kDeputyInterval);
  if (leader_ == Leader::kNone && jobs_ == jobs_before) leader_ = Leader::kCalled;
  has_deputy_ = false;
}

}  // namespace lutd::rpc
