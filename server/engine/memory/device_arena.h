// An Arena in device memory, which a daemon takes only once a request needs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/mutex.h"
#include "kernels/backend/backend.h"
#include "server/engine/caller.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/memory/arena.h"

namespace lutd::engine {

// Thread-safe. Must outlive its leases, and the kernel's last launch.
class DeviceArena {
 public:
  DeviceArena(backend::Backend& backend, Dispatcher& dispatcher, uint64_t size_bytes)
      : backend_(backend), dispatcher_(dispatcher), size_bytes_(size_bytes) {}

  absl::StatusOr<Arena::Lease> Borrow(uint64_t size_bytes, const Caller& caller) {
    LUTD_ASSIGN_OR_RETURN(Arena* const arena, Open());
    return arena->Borrow(size_bytes, caller);
  }

 private:
  absl::StatusOr<Arena*> Open() {
    const MutexLock lock(mutex_);
    if (arena_) return &*arena_;
    LUTD_RETURN_IF_ERROR(DeviceStatus(backend_.AllocateDevice(size_bytes_, memory_)));
    if (!memory_) return MakeError(ErrorReason::kOutOfCapacity, "the device is out of memory");
    // The memory is there once the first copy to it has arrived.
    const std::byte any{};
    LUTD_RETURN_IF_ERROR(DeviceStatus(backend_.Upload(memory_.get(), {&any, 1})));
    if (!backend_.device().sees_new_memory) LUTD_RETURN_IF_ERROR(dispatcher_.WhileStopped([] {}));
    return &arena_.emplace(std::span(memory_.get(), size_bytes_),
                           "at 4 bytes for each key, the size of the request's row numbers");
  }

  backend::Backend& backend_;
  Dispatcher& dispatcher_;
  const uint64_t size_bytes_;

  Mutex mutex_;
  backend::DeviceMemory memory_ ABSL_GUARDED_BY(mutex_);
  std::optional<Arena> arena_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::engine
