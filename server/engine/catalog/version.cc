#include "server/engine/catalog/version.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"
#include "lutd/detail/table/grid_ref.h"
#include "server/engine/catalog/packed_grid.h"

namespace lutd::engine {

uint64_t ChargedBytes(const store::TableHeader& header) {
  return SaturatingAdd(header.spec.size_bytes(), CountNumbers(header.grid) * sizeof(double));
}

Version::Version(backend::Backend& backend, uint64_t id, store::TableHeader header,
                 backend::DeviceMemory master)
    : backend_(backend),
      header_(std::move(header)),
      master_(std::move(master)),
      handle_{id, master_.get(), spec().shape[0], static_cast<uint32_t>(spec().row_bytes()),
              NumberType::Of(spec().dtype)} {}

absl::Status Version::Append(std::span<const std::byte> bytes) {
  if (bytes.size() > spec().size_bytes() - filled_bytes_) {
    return CheckLength(spec(), filled_bytes_ + bytes.size());
  }
  LUTD_RETURN_IF_ERROR(DeviceStatus(backend_.Upload(master_.get() + filled_bytes_, bytes)));
  crc32_ = Crc32(bytes, crc32_);
  filled_bytes_ += bytes.size();
  return absl::OkStatus();
}

absl::Status Version::Read(uint64_t offset, std::span<std::byte> into) const {
  LUTD_CHECK(offset + into.size() <= filled_bytes_);
  return DeviceStatus(backend_.Download(into, master_.get() + offset));
}

absl::StatusOr<std::shared_ptr<Version>> VersionAllocator::Reserve(
    const store::TableHeader& header) {
  const uint64_t size = ChargedBytes(header);
  std::unique_lock lock(mutex_);
  if (size > max_bytes_ - used_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat("no room for ", size, " bytes: tables take ",
                                                     used_bytes_, ", and the limit is ",
                                                     max_bytes_));
  }
  used_bytes_ += size;
  const uint64_t id = next_id_++;
  lock.unlock();

  const std::vector<std::byte> packed_grid = PackGrid(header.spec, header.grid);
  const uint64_t grid_offset = detail::GridRef::OffsetAfter(header.spec.size_bytes());
  backend::DeviceMemory master;
  std::error_code error =
      backend_.AllocateDevice(SaturatingAdd(grid_offset, packed_grid.size()), master);
  if (master) error = backend_.Upload(master.get() + grid_offset, packed_grid);
  if (!master || error) {
    Release(id, size);
    LUTD_RETURN_IF_ERROR(DeviceStatus(error));
    return absl::ResourceExhaustedError(
        absl::StrCat("no room for ", size, " bytes: the device is out of memory"));
  }
  return std::shared_ptr<Version>(new Version(backend_, id, header, std::move(master)),
                                  [this, id, size](const Version* version) {
                                    delete version;
                                    Release(id, size);
                                  });
}

void VersionAllocator::Retire(const Version& version) {
  const std::lock_guard lock(mutex_);
  retired_ids_.insert(version.handle().id);
  retired_bytes_ += ChargedBytes(version.header());
}

void VersionAllocator::Reinstate(const Version& version) {
  const std::lock_guard lock(mutex_);
  if (retired_ids_.erase(version.handle().id) != 0)
    retired_bytes_ -= ChargedBytes(version.header());
}

bool VersionAllocator::WillHaveRoom(uint64_t size_bytes) const {
  const std::lock_guard lock(mutex_);
  return retired_bytes_ != 0 && size_bytes <= max_bytes_ - (used_bytes_ - retired_bytes_);
}

uint64_t VersionAllocator::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

void VersionAllocator::Release(uint64_t id, uint64_t size_bytes) {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= size_bytes;
  if (retired_ids_.erase(id) != 0) retired_bytes_ -= size_bytes;
}

}  // namespace lutd::engine
