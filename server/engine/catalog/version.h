// The master copies of tables in device memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_set>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "kernels/backend/backend.h"
#include "kernels/resident/job.h"
#include "kernels/resolve/master.h"
#include "lutd/grid.h"
#include "lutd/info.h"
#include "lutd/tensor.h"
#include "server/store/table_data.h"

namespace lutd::engine {

using resolve::Part;  // NOLINT(misc-unused-using-decls)

// What a table counts for against the limit.
uint64_t ChargedBytes(const store::TableHeader& header);

// One version of a table. It is filled once, and is then shared as const.
// Whatever may read it on the device holds a reference until the device is done.
//
// Its master has the data, the index of its keys, the descriptors and the grid, in that order.
class Version final : public store::TableData {
 public:
  Version(backend::Backend& backend, store::TableHeader header, backend::DeviceMemory master,
          const resolve::Descriptors& descriptors);

  // Fills it from front to back.
  absl::Status Append(std::span<const std::byte> bytes);
  // Or fills it in any order, after which `Seal` says that it is whole.
  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes);
  std::byte* master() { return master_.get(); }
  void Seal(uint32_t crc32);
  // Once it is whole, unless the index was copied with the keys. Refuses a duplicate.
  absl::Status IndexKeys();

  absl::Status Read(uint64_t offset, std::span<std::byte> into) const override;

  const store::TableHeader& header() const override { return header_; }
  uint32_t crc32() const override { return crc32_; }
  const TensorSpec& spec() const { return header_.spec; }
  const Grid& grid() const { return header_.grid; }
  RowRange hot() const { return header_.hot; }
  const Schema& schema() const { return header_.schema; }
  const resident::TableDescriptor& descriptor(Part part = Part::kRows) const {
    return descriptors_[part];
  }
  // The same, in device memory.
  const resident::TableDescriptor* device_descriptor(Part part) const {
    return reinterpret_cast<const resident::TableDescriptor*>(master_.get() + indexed_bytes_) +
           static_cast<size_t>(part);
  }
  uint64_t indexed_bytes() const { return indexed_bytes_; }  // Of the data and the index.
  uint64_t filled_bytes() const { return filled_bytes_; }

  // Where its rows or its index were last placed, which is no part of its contents. Any thread may
  // call these.
  Residency residency(Part part = Part::kRows) const {
    const MutexLock lock(mutex_);
    return part == Part::kIndex ? index_residency_ : residency_;
  }
  void set_residency(Part part, const Residency& residency) const {
    const MutexLock lock(mutex_);
    (part == Part::kIndex ? index_residency_ : residency_) = residency;
  }

 private:
  backend::Backend& backend_;
  store::TableHeader header_;
  backend::DeviceMemory master_;
  resolve::Descriptors descriptors_;
  uint64_t indexed_bytes_;
  uint64_t filled_bytes_ = 0;
  uint32_t crc32_ = 0;
  mutable Mutex mutex_;
  mutable Residency residency_ ABSL_GUARDED_BY(mutex_);
  mutable Residency index_residency_ ABSL_GUARDED_BY(mutex_);
};

// Makes versions, and bounds their total size. Thread-safe. Must outlive them.
class VersionAllocator {
 public:
  VersionAllocator(backend::Backend& backend, uint64_t max_bytes)
      : backend_(backend), max_bytes_(max_bytes) {}

  // The header has passed its checks. Fails with RESOURCE_EXHAUSTED if there is no space.
  absl::StatusOr<std::shared_ptr<Version>> Reserve(const store::TableHeader& header);

  // Notes that the version has been replaced, and will go once nothing reads it.
  void Retire(const Version& version);
  // Undoes that, if it was retired.
  void Reinstate(const Version& version);
  // Whether there are retired versions, and this much will be free once they have gone.
  bool WillHaveFree(uint64_t size_bytes) const;

  uint64_t used_bytes() const;
  uint64_t max_bytes() const { return max_bytes_; }

 private:
  void Release(uint64_t id, uint64_t size_bytes);

  backend::Backend& backend_;
  const uint64_t max_bytes_;

  mutable Mutex mutex_;
  uint64_t next_id_ ABSL_GUARDED_BY(mutex_) = 1;
  uint64_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t retired_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::unordered_set<uint64_t> retired_ids_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::engine
