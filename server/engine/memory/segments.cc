#include "server/engine/memory/segments.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"

namespace lutd::engine {
namespace {

// Every lookup waits while memory is unpinned. So it is pinned in pieces, one stop of the kernel
// unpins only a few, and lookups get most of the time between.
constexpr uint64_t kPieceBytes = 4 * kMiB;
constexpr std::chrono::milliseconds kStopTime{1};
constexpr std::chrono::milliseconds kTimeBetweenStops{4};

absl::Status CannotShare(std::error_code error) {
  return MakeError(ErrorReason::kOutOfCapacity,
                   "the daemon cannot share more memory: ", error.message());
}

absl::Status CannotShare() { return CannotShare({errno, std::generic_category()}); }

}  // namespace

SegmentAllocator::SegmentAllocator(backend::Backend& backend, Dispatcher& dispatcher,
                                   uint64_t max_host_bytes, uint64_t max_device_bytes)
    : backend_(backend),
      dispatcher_(dispatcher),
      budgets_{{{"the size of all shared host memory (--max-shared-bytes)", max_host_bytes},
                {"the size of all device buffers (--max-device-buffer-bytes)", max_device_bytes}}} {
}

SegmentAllocator::~SegmentAllocator() {
  for (const std::unique_ptr<Allocation>& allocation : retired_) {
    while (!UnpinPiece(*allocation)) {
    }
  }
}

absl::StatusOr<NewSegment> SegmentAllocator::Allocate(uint64_t size_bytes, Memory memory,
                                                      Purpose purpose) {
  const bool is_device = memory == Memory::kDevice;
  const backend::Device& device = backend_.device();
  const uint64_t unit_bytes = is_device ? device.export_unit_bytes : kHostUnitBytes;
  if (unit_bytes == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("the daemon has no GPU memory to share: it runs on ", device.description));
  }
  size_bytes = RoundUp(std::clamp<uint64_t>(size_bytes, 1, INT64_MAX), unit_bytes);
  if (!Charge(size_bytes, memory).ok()) {
    Reclaim(/*is_urgent=*/true);
    LUTD_RETURN_IF_ERROR(Charge(size_bytes, memory));
  }
  const std::shared_ptr<Allocation> allocation(
      new Allocation{{{}, memory}, size_bytes, purpose},
      [this](Allocation* unused) { Retire(std::unique_ptr<Allocation>(unused)); });
  LUTD_ASSIGN_OR_RETURN(FileDescriptor fd,
                        is_device ? MapDeviceMemory(*allocation) : MapHostMemory(*allocation));
  if (!device.sees_new_memory) LUTD_RETURN_IF_ERROR(dispatcher_.WhileStopped([] {}));
  return NewSegment{allocation, std::move(fd)};
}

absl::Status SegmentAllocator::Charge(uint64_t size_bytes, Memory memory) {
  const MutexLock lock(mutex_);
  Budget& budget = budgets_.at(static_cast<size_t>(memory));
  LUTD_RETURN_IF_ERROR(CheckLimit(budget.what, budget.used_bytes + size_bytes, budget.max_bytes));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of shared buffers", segments_ + 1, kMaxSegments));
  budget.used_bytes += size_bytes;
  ++segments_;
  return absl::OkStatus();
}

absl::StatusOr<FileDescriptor> SegmentAllocator::MapHostMemory(Allocation& allocation) {
  const uint64_t size_bytes = allocation.size_bytes;
  FileDescriptor fd(memfd_create("lutd-lane", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A client that could shrink the file would make the daemon's next read of it a SIGBUS.
  if (fd.get() < 0 || ftruncate(fd.get(), static_cast<off_t>(size_bytes)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return CannotShare();
  }
  void* const start =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd.get(), 0);
  if (start == MAP_FAILED) return CannotShare();
  allocation.owner = {static_cast<std::byte*>(start),
                      [size_bytes](std::byte* unused) { munmap(unused, size_bytes); }};
  allocation.bytes = {allocation.owner.get(), size_bytes};

  for (uint64_t at = 0; backend_.device().needs_pinning && at < size_bytes; at += kPieceBytes) {
    const auto piece = allocation.bytes.subspan(at, std::min(kPieceBytes, size_bytes - at));
    if (const std::error_code error = backend_.Pin(piece)) return CannotShare(error);
    ++allocation.pinned_pieces;
  }
  return fd;
}

absl::StatusOr<FileDescriptor> SegmentAllocator::MapDeviceMemory(Allocation& allocation) {
  const uint64_t size_bytes = allocation.size_bytes;
  int exported = -1;
  if (const auto error = backend_.AllocateExported(size_bytes, allocation.owner, exported)) {
    return CannotShare(error);
  }
  FileDescriptor fd(exported);
  allocation.bytes = {allocation.owner.get(), size_bytes};

  // It may have held a table or another client's data. cudaMemset would wait for an SM.
  const std::vector<std::byte> zeros(backend_.device().export_unit_bytes);
  for (uint64_t at = 0; at < size_bytes; at += zeros.size()) {
    LUTD_RETURN_IF_ERROR(DeviceStatus(backend_.Upload(&allocation.bytes[at], zeros)));
  }
  return fd;
}

void SegmentAllocator::Retire(std::unique_ptr<Allocation> allocation) {
  // After a fault, a hung kernel may still run jobs that were given up on, so keep the memory.
  if (allocation->pinned_pieces == 0 && dispatcher_.fault().ok()) {
    Free(std::move(allocation));
    return;
  }
  const MutexLock lock(mutex_);
  retired_.push_back(std::move(allocation));
}

void SegmentAllocator::Reclaim(bool is_urgent) {
  const MutexLock one_at_a_time(reclaim_mutex_);
  const bool is_parked = dispatcher_.state().is_parked;
  MutexLock lock(mutex_);
  if (!is_urgent && !is_parked && RetiredBytes(Purpose::kBuffer) == 0 &&
      RetiredBytes(Purpose::kLane) < budgets_.front().max_bytes / 8) {
    return;
  }
  Allocations retired = std::exchange(retired_, {});
  lock.Unlock();

  while (!retired.empty()) {
    Allocations unpinned;
    const auto unpin_some = [&] {
      const auto end = std::chrono::steady_clock::now() + kStopTime;
      while (!retired.empty() && std::chrono::steady_clock::now() < end) {
        if (UnpinPiece(*retired.front())) unpinned.splice(unpinned.end(), retired, retired.begin());
      }
    };
    const absl::Status status = dispatcher_.WhileStopped(unpin_some, is_urgent);
    for (std::unique_ptr<Allocation>& allocation : unpinned) Free(std::move(allocation));
    if (!status.ok()) break;
    if (!retired.empty()) std::this_thread::sleep_for(kTimeBetweenStops);
  }
  lock.Lock();
  retired_.splice(retired_.end(), retired);
}

bool SegmentAllocator::UnpinPiece(Allocation& allocation) {
  if (allocation.pinned_pieces != 0) {
    backend_.Unpin(&allocation.bytes[--allocation.pinned_pieces * kPieceBytes]);
  }
  return allocation.pinned_pieces == 0;
}

void SegmentAllocator::Free(std::unique_ptr<Allocation> allocation) {
  if (allocation->is_discarded) {
    const std::span<std::byte> pages = allocation->bytes.subspan(getpagesize());
    madvise(pages.data(), pages.size(), MADV_REMOVE);
  }
  allocation->owner.reset();
  const MutexLock lock(mutex_);
  budgets_.at(static_cast<size_t>(allocation->memory)).used_bytes -= allocation->size_bytes;
  --segments_;
}

uint64_t SegmentAllocator::used_bytes(Memory memory) const {
  const MutexLock lock(mutex_);
  const uint64_t waiting_bytes = memory == Memory::kMapped ? RetiredBytes(Purpose::kLane) : 0;
  return budgets_.at(static_cast<size_t>(memory)).used_bytes - waiting_bytes;
}

uint64_t SegmentAllocator::RetiredBytes(Purpose purpose) const {
  uint64_t size_bytes = 0;
  for (const std::unique_ptr<Allocation>& allocation : retired_) {
    if (allocation->purpose == purpose) size_bytes += allocation->size_bytes;
  }
  return size_bytes;
}

}  // namespace lutd::engine
