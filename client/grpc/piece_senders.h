// Threads that carry the pieces of one large batch over gRPC, each on a connection of its own.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "client/grpc/call.h"
#include "client/splitter.h"
#include "client/transport.h"
#include "common/mutex.h"
#include "common/sizes.h"
#include "common/threads.h"

namespace lutd::client {

// gRPC reads and writes a socket on the thread that waits for it. So one thread can keep only about
// one connection busy, however many calls it has under way.
//
// The threads start as pieces come, and end with this object, so none is left for a fork to lose.
// One thread uses the object, and destroys it after the requests that it has given.
class PieceSenders {
 public:
  // The most that a piece's inputs, or its results, should take. Each is copied several times on
  // its way, and this much stays in a core's cache meanwhile.
  static constexpr uint64_t kBytesInPiece = kMiB;
  // How many pieces to keep started, so that a thread has a next one while an earlier one is late.
  static constexpr size_t kPiecesInFlight = 2 * Connection::kChannels;

  // `fresh` is the new memory to which the caller will copy the pieces' results, if any. The
  // threads take its page faults.
  PieceSenders(const Call& call, std::span<std::byte> fresh);
  ~PieceSenders();

  // Has a thread send the next piece, in the place of the request's lookups. The thread writes the
  // result to the request's `output`, if there is one.
  std::unique_ptr<PendingRequest> Start(Splitter::Piece piece, const Request& request);

 private:
  class Job;

  std::span<std::byte> TakePagesFor(uint64_t result_bytes);
  void Work(size_t channel);

  const Call& call_;
  const std::span<std::byte> fresh_;
  uint64_t started_bytes_ = 0;  // Of the results of the pieces so far.
  uint64_t taken_bytes_ = 0;    // Of `fresh_`, which those pieces have been given to fault in.
  size_t next_channel_ = 0;
  Mutex mutex_;
  std::condition_variable job_queued_;
  std::condition_variable job_left_;  // A thread has let go of a job.
  std::deque<Job*> queue_ ABSL_GUARDED_BY(mutex_);
  size_t working_threads_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_ending_ ABSL_GUARDED_BY(mutex_) = false;
  Threads threads_;  // Last, so that they are joined first.
};

}  // namespace lutd::client
