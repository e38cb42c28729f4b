// The mapped memory through which the inputs and results of lookups that are not in place pass.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "server/engine/caller.h"
#include "server/engine/wait_queue.h"

namespace lutd::engine {

// Lends out pieces of one region, so that a request allocates nothing from the driver. The region's
// size is the bound on bytes in flight. Thread-safe. Must outlive its leases.
class PinnedArena {
 public:
  // A cache line of the GPU.
  static constexpr uint64_t kAlignmentBytes = 128;

  struct Return {
    void operator()(std::byte* start) const { arena->TakeBack(start, size_bytes); }
    PinnedArena* arena;
    uint64_t size_bytes;
  };
  using Lease = std::unique_ptr<std::byte, Return>;

  explicit PinnedArena(std::span<std::byte> region);

  // Waits if others hold too much.
  absl::StatusOr<Lease> Borrow(uint64_t size_bytes, const Caller& caller);

 private:
  void TakeBack(std::byte* start, uint64_t size_bytes);

  const uint64_t capacity_bytes_;
  Mutex mutex_;
  std::condition_variable returned_;
  WaitQueue queue_ ABSL_GUARDED_BY(mutex_);
  std::map<std::byte*, uint64_t> gaps_ ABSL_GUARDED_BY(mutex_);  // Sizes by start; no two touch.
};

}  // namespace lutd::engine
