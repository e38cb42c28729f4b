#include "server/engine/memory/master_copier.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"

namespace lutd::engine {
namespace {

// The gather sees a master as rows of this size, and one job takes this many: 1 GiB.
constexpr uint32_t kCopyRowBytes = 16 * kKiB;
constexpr uint32_t kCopyRowsPerJob = 1 << 16;
constexpr uint64_t kCopyIndexBytes = kCopyRowsPerJob * sizeof(int32_t);

// A smaller master is not worth a job, which might have to wake a parked kernel.
constexpr uint64_t kSmallestGatherBytes = 256 * kKiB;

constexpr std::chrono::minutes kKeepFreedMemoryFor{1};

}  // namespace

absl::Status MasterCopier::Copy(const std::shared_ptr<const Version>& from,
                                const std::shared_ptr<Version>& to, uint64_t size_bytes) {
  // Where the device is the host, a plain copy is faster than its simulated kernel.
  if (backend_.device().streams_host_memory) {
    return to->Write(0, {from->descriptor().master, size_bytes});
  }
  uint64_t done = 0;
  while (size_bytes >= kSmallestGatherBytes && size_bytes - done >= kCopyRowBytes) {
    const uint32_t rows = std::min<uint64_t>((size_bytes - done) / kCopyRowBytes, kCopyRowsPerJob);
    const MutexLock lock(mutex_);
    LUTD_RETURN_IF_ERROR(Prepare());
    const absl::Status status = Gather(from->descriptor().master + done, to->master() + done, rows);
    if (!dispatcher_.fault().ok()) abandoned_.insert(abandoned_.end(), {from, to});
    LUTD_RETURN_IF_ERROR(status);
    done += uint64_t{rows} * kCopyRowBytes;
  }
  std::vector<std::byte> rest(size_bytes - done);
  LUTD_RETURN_IF_ERROR(from->Read(done, rest));
  return to->Write(done, rest);
}

absl::Status MasterCopier::Prepare() {
  LUTD_RETURN_IF_ERROR(dispatcher_.fault());
  if (!std::exchange(last_copy_, Clock::now())) backend_.KeepFreedMemory(true);
  if (!operands_) {
    backend::DeviceMemory operands;
    LUTD_RETURN_IF_ERROR(DeviceStatus(
        backend_.AllocateDevice(kCopyIndexBytes + sizeof(resident::TableDescriptor), operands)));
    if (!operands) return MakeError(ErrorReason::kOutOfCapacity, "the device is out of memory");
    std::vector<int32_t> indices(kCopyRowsPerJob);
    std::iota(indices.begin(), indices.end(), 0);
    LUTD_RETURN_IF_ERROR(
        DeviceStatus(backend_.Upload(operands.get(), std::as_bytes(std::span(indices)))));
    operands_ = std::move(operands);
  }
  return backend_.device().sees_new_memory ? absl::OkStatus() : dispatcher_.WhileStopped([] {});
}

absl::Status MasterCopier::Gather(const std::byte* from, std::byte* to, uint32_t rows) {
  // No version has the id 0, so every block takes part, and none looks on chip.
  const resident::TableDescriptor source{.id = 0,
                                         .master = from,
                                         .rows = rows,
                                         .row_bytes = kCopyRowBytes,
                                         .element = NumberType::Of(DType::kUint8)};
  std::byte* const on_device = operands_.get() + kCopyIndexBytes;
  LUTD_RETURN_IF_ERROR(
      DeviceStatus(backend_.Upload(on_device, std::as_bytes(std::span(&source, 1)))));
  Task task{{.lookup = {},
             .table = &source,
             .on_device = reinterpret_cast<const resident::TableDescriptor*>(on_device),
             .access = resident::Access::kDevice},
            0};
  resident::Lookup& gather = task.work.lookup;
  gather.operation = resident::Operation::kGather;
  gather.gather = {GatherMode::kClip};
  gather.input = operands_.get();
  gather.input_type = NumberType::Of(DType::kInt32);
  gather.count = rows;
  gather.output = to;
  LUTD_RETURN_IF_ERROR(dispatcher_.Run({&task, 1}, {}));
  copied_rows_ += rows;
  return absl::OkStatus();
}

void MasterCopier::ReleaseIdleMemory() {
  const MutexLock lock(mutex_);
  if (!last_copy_ || Clock::now() < *last_copy_ + kKeepFreedMemoryFor) return;
  last_copy_.reset();
  backend_.KeepFreedMemory(false);
}

Counters MasterCopier::counters() const {
  const MutexLock lock(mutex_);
  Counters counters = dispatcher_.counters();
  counters.lookups_device_memory -= copied_rows_;
  return counters;
}

}  // namespace lutd::engine
