// Memory that a client's process and the kernel can both reach.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "common/file_descriptor.h"
#include "common/mutex.h"
#include "common/sizes.h"
#include "kernels/backend/backend.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/lookup_spec.h"

namespace lutd::engine {

// The client may change its bytes at any time, but not its size. No other client ever gets it.
struct Segment {
  std::span<std::byte> bytes;
  Memory memory;
};

struct NewSegment {
  std::shared_ptr<const Segment> segment;  // To be held while a job may use it.
  FileDescriptor fd;                       // A sealed memfd, or the driver's handle.
};

enum class Purpose : uint8_t { kBuffer, kLane };

// Thread-safe. Must outlive its segments, and the kernel.
class SegmentAllocator {
 public:
  static constexpr uint64_t kHostUnitBytes = 64 * kKiB;  // The largest size of a page.
  static constexpr uint64_t kMaxSegments = 16384;        // Well short of Linux's limit on mappings.

  SegmentAllocator(backend::Backend& backend, Dispatcher& dispatcher, uint64_t max_host_bytes,
                   uint64_t max_device_bytes);
  ~SegmentAllocator();

  // Zeros, and at least that many.
  absl::StatusOr<NewSegment> Allocate(uint64_t size_bytes, Memory memory, Purpose purpose);

  // For a host segment whose contents its client no longer needs. When it is freed, all its pages
  // but the first leave the client's mapping too. Otherwise they would last as long as that does.
  static void Discard(const Segment& segment) {
    static_cast<const Allocation&>(segment).is_discarded = true;
  }

  // Frees the pinned segments that nobody holds any more. That takes a stop of the kernel, which
  // clients that merely come and go should not cause. So unless it is urgent or the kernel is
  // parked, lanes' segments wait until they fill an eighth of the bound.
  void Reclaim(bool is_urgent);

  uint64_t used_bytes(Memory memory) const;  // Without the lanes' segments that wait to be freed.

 private:
  struct Allocation : Segment {
    uint64_t size_bytes;  // As charged. `bytes` is empty until it is mapped.
    Purpose purpose;
    backend::DeviceMemory owner = nullptr;
    uint64_t pinned_pieces = 0;
    mutable std::atomic<bool> is_discarded = false;
  };
  using Allocations = std::list<std::unique_ptr<Allocation>>;

  struct Budget {
    const char* what;
    uint64_t max_bytes;
    uint64_t used_bytes = 0;
  };

  uint64_t RetiredBytes(Purpose purpose) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Charge(uint64_t size_bytes, Memory memory);
  absl::StatusOr<FileDescriptor> MapHostMemory(Allocation& allocation);
  absl::StatusOr<FileDescriptor> MapDeviceMemory(Allocation& allocation);
  void Retire(std::unique_ptr<Allocation> allocation);
  bool UnpinPiece(Allocation& allocation);  // Returns whether that was all.
  void Free(std::unique_ptr<Allocation> allocation);

  backend::Backend& backend_;
  Dispatcher& dispatcher_;
  Mutex reclaim_mutex_;  // Lets one Reclaim run at a time.
  mutable Mutex mutex_;
  std::array<Budget, 2> budgets_ ABSL_GUARDED_BY(mutex_);  // By `Memory`.
  uint64_t segments_ ABSL_GUARDED_BY(mutex_) = 0;
  Allocations retired_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::engine
