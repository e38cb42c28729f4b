#include "server/engine/dispatch/watchdog.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/every.h"

namespace lutd::engine {

std::jthread StartWatchdog(ResidentKernel& kernel, std::chrono::milliseconds stall_timeout) {
  static constexpr std::chrono::milliseconds kTick{50};
  // It counts its own ticks and reads no clock, so a pause of the whole process is not taken for a
  // stall.
  return Every(
      kTick, [&kernel, stall_timeout, last = std::optional<uint64_t>(), ticks = 0]() mutable {
        kernel.Poll();
        const std::optional<uint64_t> progress = kernel.Progress();
        ticks = std::exchange(last, progress) == progress && progress ? ticks + 1 : 0;
        if (ticks * kTick <= stall_timeout) return;
        kernel.Fail(MakeError(ErrorReason::kDeviceFailed, "the device failed: no progress for ",
                              stall_timeout.count(), " ms"));
      });
}

}  // namespace lutd::engine
