// Takes a large batch through lanes, in pieces that all read one generation.
//
// Each thread has one lane, and uses the halves of its segment in turn. While the kernel serves the
// piece in one half, the thread copies the last piece's results out of the other, and the next
// piece's inputs in. The threads last only as long as the call, so a fork finds none to miss.
//
// It deals only with batches that go well. It *declines* one that meets an error of the daemon's,
// or has no lane. The caller then sends that batch request by request, which finds the
// first error, moves on from an expired generation, and can use gRPC.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "client/lane/pieces.h"
#include "client/lane/transport.h"
#include "common/mutex.h"

namespace lutd::lane::client {

// Whether the request copies enough to gain by a pipeline.
bool IsForPipeline(const Request& request);

// Call Probe and then Run, once each, on one thread. They return false if they decline. Their
// errors are those of a wait: the time ran out, the daemon is frozen, or the call was interrupted.
class Pipeline {
 public:
  using Progress = std::function<void(uint64_t done_bytes, uint64_t total_bytes)>;

  // The lookups have passed CheckLookup, and outlive it.
  Pipeline(std::shared_ptr<Session> session, std::span<const LookupRequest> lookups,
           const Consistency& consistency, Link::Deadline deadline);

  // Asks the daemon what the results will be like, and fixes the generation.
  absl::StatusOr<bool> Probe();
  const std::vector<TensorSpec>& specs() const { return specs_; }
  uint64_t generation() const { return consistency_.at_generation.value_or(0); }

  // Writes each result to its output, where no late write may be due. Only that of a single lookup
  // may be GPU memory. Reports on this thread, for one lookup after another.
  absl::StatusOr<bool> Run(std::span<std::byte* const> outputs, const Progress& progress = nullptr);

 private:
  // The pieces that one thread has claimed, and has yet to start.
  using Claim = std::span<const Piece>;

  uint64_t ThreadsFor(uint64_t size_bytes) const;
  void Help();
  void Serve(LaneRequest& request, const std::function<void()>& between_pieces);
  const Piece* Next(Claim& claim);
  bool CopyIn(const Piece& piece, LaneRequest& request);
  void CopyOut(const Piece& piece, const lutd::client::Reply& reply);
  void Report(const Progress& progress);

  // Each ends the batch if it returns false.
  bool Send(LaneRequest& request);
  bool Finish(LaneRequest& request);
  bool Decline();
  bool Fail(const absl::Status& error);
  absl::StatusOr<bool> Outcome();

  const std::shared_ptr<Session> session_;
  const std::span<const LookupRequest> lookups_;
  const Link::Deadline deadline_;
  Consistency consistency_;
  LaneRequest callers_request_{session_, deadline_};
  std::vector<TensorSpec> specs_;

  // Run sets these before it starts a thread.
  std::span<std::byte* const> outputs_;
  std::vector<Piece> pieces_;
  uint64_t threads_ = 1;
  std::vector<std::atomic<uint64_t>> done_bytes_;  // Of each result.

  size_t reported_lookups_ = 0;
  uint64_t reported_bytes_ = 0;  // Of the next lookup.

  std::atomic<bool> has_ended_ = false;  // Then no more pieces are sent.
  std::stop_source failed_;              // Also ends the waits for those that have been.
  Mutex mutex_;
  size_t claimed_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::lane::client
