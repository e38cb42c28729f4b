// Copies one master to another, within the device.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "kernels/backend/backend.h"
#include "lutd/info.h"
#include "server/engine/catalog/version.h"
#include "server/engine/dispatch/dispatcher.h"

namespace lutd::engine {

// The driver's own copy within a device may need an SM, and the resident kernel leaves none free.
// So that kernel does the copy, as a gather of all rows in order, and lookups go on meanwhile.
// Thread-safe. Must outlive the kernel's last launch.
class MasterCopier {
 public:
  MasterCopier(backend::Backend& backend, Dispatcher& dispatcher)
      : backend_(backend), dispatcher_(dispatcher) {}

  // Copies their first `size_bytes`.
  absl::Status Copy(const std::shared_ptr<const Version>& from, const std::shared_ptr<Version>& to,
                    uint64_t size_bytes);

  // Between copies the back end keeps freed memory, since getting a large master from the driver
  // takes longer than filling it. This gives it back, if there has been no copy for a while.
  void ReleaseIdleMemory();

  // The kernel's counters, without the rows that it has copied.
  Counters counters() const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Prepare() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Gather(const std::byte* from, std::byte* to, uint32_t rows)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  backend::Backend& backend_;
  Dispatcher& dispatcher_;

  mutable Mutex mutex_;
  // The indices 0, 1, 2 and so on, and then a descriptor of the source.
  backend::DeviceMemory operands_ ABSL_GUARDED_BY(mutex_);
  uint64_t copied_rows_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Clock::time_point> last_copy_ ABSL_GUARDED_BY(mutex_);
  // Versions that a hung kernel may yet read or write.
  std::vector<std::shared_ptr<const Version>> abandoned_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::engine
