#include "server/engine/dispatch/watchdog.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/every.h"

namespace lutd::engine {

std::jthread StartWatchdog(ResidentKernel& kernel, std::chrono::milliseconds stall_timeout) {
  static constexpr std::chrono::milliseconds kTick{50};
  // It counts ticks, and reads no clock: while the whole process is paused, nothing is stalled.
  return Every(
      kTick, [&kernel, stall_timeout, last = std::optional<uint64_t>(), ticks = 0]() mutable {
        kernel.Poll();
        const std::optional<uint64_t> progress = kernel.Progress();
        ticks = std::exchange(last, progress) == progress && progress ? ticks + 1 : 0;
        if (ticks * kTick <= stall_timeout) return;
        kernel.Fail(absl::UnavailableError(
            absl::StrCat("the device failed: no progress for ", stall_timeout.count(), " ms")));
      });
}

}  // namespace lutd::engine
