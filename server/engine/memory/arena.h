// Memory that requests share: the mapped memory through which inputs and results pass unless they
// are in place, and the device memory for the row numbers of their keys.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/mutex.h"
#include "common/sizes.h"
#include "server/engine/caller.h"

namespace lutd::engine {

// Lends out pieces of one region, so that a request allocates nothing from the driver. The region's
// size is the bound on bytes in flight. Thread-safe. Must outlive its leases.
class Arena {
 public:
  // A cache line of the GPU.
  static constexpr uint64_t kAlignmentBytes = 128;

  struct Return {
    void operator()(std::byte* start) const { arena->TakeBack(start, size_bytes); }
    Arena* arena;
    uint64_t size_bytes;
  };
  using Lease = std::unique_ptr<std::byte, Return>;

  // `what` is a noun phrase for the size of a piece.
  explicit Arena(std::span<std::byte> region,
                 const char* what = "the size of the request's indices and rows")
      : what_(what),
        capacity_bytes_(region.size() / kAlignmentBytes * kAlignmentBytes),
        gaps_{{region.data(), capacity_bytes_}} {}

  // Waits if others hold too much.
  absl::StatusOr<Lease> Borrow(uint64_t size_bytes, const Caller& caller) {
    LUTD_RETURN_IF_ERROR(CheckLimit(what_, size_bytes, capacity_bytes_));
    size_bytes = RoundUp(std::max<uint64_t>(size_bytes, 1), kAlignmentBytes);

    // First fit: small requests keep to the same warm pages, and leave the far end to large ones.
    MutexLock lock(mutex_);
    auto gap = gaps_.end();
    const auto has_gap = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      gap =
          std::ranges::find_if(gaps_, [&](const auto& free) { return free.second >= size_bytes; });
      return gap != gaps_.end();
    };
    LUTD_RETURN_IF_ERROR(queue_.Await(lock, returned_, caller, has_gap, "the request's data"));
    const auto [start, gap_bytes] = *gap;
    gaps_.erase(gap);
    if (gap_bytes > size_bytes) gaps_.emplace(start + size_bytes, gap_bytes - size_bytes);
    return Lease(start, {this, size_bytes});
  }

 private:
  void TakeBack(std::byte* start, uint64_t size_bytes) {
    const MutexLock lock(mutex_);
    auto after = gaps_.lower_bound(start);
    if (after != gaps_.end() && after->first == start + size_bytes) {
      size_bytes += after->second;
      after = gaps_.erase(after);
    }
    const auto before = after == gaps_.begin() ? gaps_.end() : std::prev(after);
    if (before != gaps_.end() && before->first + before->second == start) {
      before->second += size_bytes;
    } else {
      gaps_.emplace_hint(after, start, size_bytes);
    }
    returned_.notify_all();
  }

  const char* const what_;
  const uint64_t capacity_bytes_;
  Mutex mutex_;
  std::condition_variable returned_;
  WaitQueue queue_ ABSL_GUARDED_BY(mutex_);
  std::map<std::byte*, uint64_t> gaps_ ABSL_GUARDED_BY(mutex_);  // Sizes by start; no two touch.
};

}  // namespace lutd::engine
