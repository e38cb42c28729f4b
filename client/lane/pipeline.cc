#include "client/lane/pipeline.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <system_error>
#include <utility>

#include "client/lane/cpus.h"
#include "client/lane/tuning.h"
#include "client/splitter.h"
#include "common/lookup_checks.h"
#include "lutd/limits.h"

namespace lutd::lane::client {
namespace {

using lutd::client::Splitter;

constexpr std::chrono::milliseconds kInterruptionInterval{100};

absl::Status CheckInterruption() {
  return Keepalive::interruption == nullptr ? absl::OkStatus() : Keepalive::interruption();
}

// Leaves out offsets, which are copied wherever they lie, and are small beside the rest.
uint64_t CopiedBytes(const Request& request, const auto& is_in_place) {
  uint64_t size_bytes = 0;
  const auto add = [&](Bytes bytes) { size_bytes += is_in_place(bytes) ? 0 : bytes.size(); };
  for (const LookupRequest& lookup : request.lookups) {
    add(InputOf(lookup).bytes);
    if (const TensorView* const weights = WeightsOf(lookup)) add(weights->bytes);
  }
  if (request.output == nullptr) return size_bytes + request.result_bytes;
  add({request.output, request.result_bytes});
  return size_bytes;
}

// glibc gives freed memory back to the system once it exceeds twice the largest block that has been
// freed. Many small results would thus be faulted in anew for each call, which takes longer than
// all the rest. This has it keep their memory, as it would that of one result of their size.
void KeepHeapFor(std::span<const TensorSpec> results) {
  constexpr uint64_t kMaxCountedBytes = 31 * kMiB;  // It ignores a block of 32 MiB or more.
  uint64_t size_bytes = 0;
  for (const TensorSpec& result : results) {
    size_bytes = std::min(SaturatingAdd(size_bytes, result.size_bytes()), kMaxCountedBytes);
  }
  void* volatile const block = std::malloc(size_bytes);  // Volatile, or it is optimised away.
  std::free(block);
}

}  // namespace

bool IsForPipeline(const Request& request) {
  const auto is_in_place = [](Bytes bytes) {
    const std::optional<BufferRegion> where = Locate(bytes);
    return where && where->address.offset % kAlignmentBytes == 0;
  };
  // The first test spares a small request the search.
  return CopiedBytes(request, [](Bytes /*any*/) { return false; }) > tuning.whole_bytes &&
         CopiedBytes(request, is_in_place) > tuning.whole_bytes;
}

Pipeline::Pipeline(std::shared_ptr<Session> session, std::span<const LookupRequest> lookups,
                   const Consistency& consistency, Link::Deadline deadline)
    : session_(std::move(session)),
      lookups_(lookups),
      deadline_(deadline),
      consistency_(consistency),
      done_bytes_(lookups.size()) {}

absl::StatusOr<bool> Pipeline::Probe() {
  if (lookups_.empty() || lookups_.size() > kMaxLookupsPerRequest) return false;
  std::vector<LookupRequest> probes;  // Of no items. Their results tell what a row is like.
  probes.reserve(lookups_.size());
  for (const LookupRequest& lookup : lookups_) {
    probes.push_back(Splitter(lookup).Cut(0, 0).lookup);
  }
  LaneRequest& request = callers_request_;
  if (!request.HoldForPieces() || !request.Prepare({probes, consistency_}, deadline_)) return false;
  if (!Send(request) || !Finish(request)) return Outcome();

  if (request.reply.results.size() != lookups_.size()) return false;
  consistency_.at_generation = request.reply.generation;
  specs_.reserve(lookups_.size());
  for (size_t i = 0; i < lookups_.size(); ++i) {
    TensorSpec& nothing = request.reply.results[i].spec;
    if (nothing.shape.empty()) return false;
    specs_.push_back(Splitter(lookups_[i]).Whole(std::move(nothing)));
  }
  if (specs_.size() > 1) KeepHeapFor(specs_);
  return true;
}

absl::StatusOr<bool> Pipeline::Run(std::span<std::byte* const> outputs, const Progress& progress) {
  outputs_ = outputs;
  uint64_t size_bytes = 0;
  for (size_t i = 0; i < lookups_.size(); ++i) {
    size_bytes += SizeInSegment(lookups_[i], specs_[i]);
  }
  threads_ = ThreadsFor(size_bytes);
  // The slack keeps rounding from making one more piece.
  const uint64_t share_bytes = size_bytes / (threads_ * tuning.pieces_per_thread) + 4 * kKiB;
  pieces_ = CutIntoPieces(lookups_, specs_,
                          std::clamp(share_bytes, tuning.min_piece_bytes, tuning.max_piece_bytes));
  if (std::ranges::max(pieces_, {}, &Piece::size_bytes).size_bytes > Session::kMaxPieceBytes) {
    return false;
  }

  std::vector<std::future<void>> helpers;  // Their destructors join the threads.
  try {
    while (helpers.size() + 1 < threads_) {
      helpers.push_back(std::async(std::launch::async, &Pipeline::Help, this));
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  Link::Deadline check_at = Link::Clock::now() + kInterruptionInterval;
  const auto attend = [&] {
    if (const Link::Deadline now = Link::Clock::now(); now >= check_at) {
      if (const absl::Status status = CheckInterruption(); !status.ok()) Fail(status);
      check_at = now + kInterruptionInterval;
    }
    Report(progress);
  };
  Serve(callers_request_, attend);
  for (std::future<void>& helper : helpers) {
    while (helper.wait_until(check_at) != std::future_status::ready) attend();
    helper.get();
  }
  Report(progress);
  return Outcome();
}

uint64_t Pipeline::ThreadsFor(uint64_t size_bytes) const {
  const uint64_t wanted = size_bytes / tuning.bytes_per_thread;
  if (wanted <= 1) return 1;
  uint64_t most = tuning.max_threads;
  if (tuning.cpus_per_thread != 0) most = std::min(most, UsableCpus() / tuning.cpus_per_thread);
  // The client's other calls have a thread for each of their lanes.
  const uint64_t others = session_->borrowed() - 1;
  return others >= most ? 1 : std::min(wanted, most - others);
}

// A thread that gets no lane leaves the pieces to the others.
void Pipeline::Help() {
  Keepalive::stop = failed_.get_token();
  LaneRequest request(session_, deadline_);
  if (request.HoldForPieces()) Serve(request, [] {});
}

void Pipeline::Serve(LaneRequest& request, const std::function<void()>& between_pieces) {
  Claim claim;
  const Piece* sent = Next(claim);
  if (sent == nullptr || !CopyIn(*sent, request) || !Send(request)) return;
  while (sent != nullptr) {
    const Piece* next = Next(claim);
    if (next != nullptr && !CopyIn(*next, request)) next = nullptr;
    if (!Finish(request) || (next != nullptr && !Send(request))) return;
    CopyOut(*std::exchange(sent, next), request.reply);
    between_pieces();
  }
}

// A claim is a part of what is left. So at first the threads work far apart, and no two wait for
// the same new page of a result, and at the end they finish together.
const Piece* Pipeline::Next(Claim& claim) {
  if (claim.empty()) {
    const MutexLock lock(mutex_);
    claim = Claim(pieces_).subspan(claimed_, CeilDiv(pieces_.size() - claimed_, 2 * threads_));
    claimed_ += claim.size();
  }
  if (claim.empty() || has_ended_) return nullptr;
  return std::exchange(claim, claim.subspan(1)).data();
}

bool Pipeline::CopyIn(const Piece& piece, LaneRequest& request) {
  // A wait would not notice, if the reply is always there already.
  if (Link::Clock::now() >= deadline_) {
    return Fail(absl::DeadlineExceededError("no reply arrived in time"));
  }
  Request whole{lookups_.subspan(piece.first_lookup, piece.lookups), consistency_, 0,
                piece.result_bytes};
  // If that lies in a buffer, the kernel writes there. Prepare refuses GPU memory that it cannot.
  if (piece.lookups == 1) whole.output = outputs_[piece.first_lookup] + piece.start_bytes;
  std::optional<Splitter::Piece> cut;
  if (piece.items) {
    cut = Splitter(whole.lookups[0]).Cut(piece.items->first, piece.items->count);
    whole.lookups = {&cut->lookup, 1};
  }
  return (request.Prepare(whole, deadline_) && request.status().ok()) || Decline();
}

void Pipeline::CopyOut(const Piece& piece, const lutd::client::Reply& reply) {
  if (reply.results.size() != piece.lookups) {
    Decline();
    return;
  }
  for (size_t i = 0; i < piece.lookups; ++i) {
    const size_t lookup = piece.first_lookup + i;
    const Bytes rows = reply.results[i].bytes[0];
    if (rows.size() != (piece.items ? piece.result_bytes : specs_[lookup].size_bytes())) {
      Decline();
      return;
    }
    std::byte* const to = outputs_[lookup] + piece.start_bytes;
    if (rows.data() != to) Flatten({&rows, 1}, to);
    done_bytes_[lookup] += rows.size();
  }
}

void Pipeline::Report(const Progress& progress) {
  for (; progress && reported_lookups_ < specs_.size(); ++reported_lookups_, reported_bytes_ = 0) {
    const uint64_t done_bytes = done_bytes_[reported_lookups_];
    const uint64_t total_bytes = specs_[reported_lookups_].size_bytes();
    if (std::exchange(reported_bytes_, done_bytes) != done_bytes) progress(done_bytes, total_bytes);
    if (done_bytes != total_bytes) return;
  }
}

bool Pipeline::Send(LaneRequest& request) {
  return (request.Send() && request.status().ok()) || Decline();
}

bool Pipeline::Finish(LaneRequest& request) {
  const AttemptResult result = request.Finish();
  if (result.status.ok()) return true;
  return result.is_from_daemon || result.needs_grpc ? Decline() : Fail(result.status);
}

bool Pipeline::Decline() {
  has_ended_ = true;
  return false;
}

bool Pipeline::Fail(const absl::Status& error) {
  has_ended_ = true;
  const MutexLock lock(mutex_);
  error_.Update(error);
  failed_.request_stop();
  return false;
}

absl::StatusOr<bool> Pipeline::Outcome() {
  const MutexLock lock(mutex_);
  if (!error_.ok()) return error_;
  return !has_ended_;
}

}  // namespace lutd::lane::client
