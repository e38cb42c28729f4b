#include "server/engine/catalog/version.h"

#include <cstring>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/crc32.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/sizes.h"
#include "kernels/resolve/packed_grid.h"

namespace lutd::engine {

uint64_t ChargedBytes(const store::TableHeader& header) {
  return SaturatingAdd(header.spec.size_bytes(),
                       resolve::CountNumbers(header.grid) * sizeof(double));
}

Version::Version(backend::Backend& backend, store::TableHeader header, backend::DeviceMemory master,
                 const resident::TableDescriptor& descriptor)
    : backend_(backend),
      header_(std::move(header)),
      master_(std::move(master)),
      descriptor_(descriptor) {}

absl::Status Version::Append(std::span<const std::byte> bytes) {
  if (bytes.size() > spec().size_bytes() - filled_bytes_) {
    return CheckLength(spec(), filled_bytes_ + bytes.size());
  }
  LUTD_RETURN_IF_ERROR(Write(filled_bytes_, bytes));
  crc32_ = Crc32(bytes, crc32_);
  filled_bytes_ += bytes.size();
  return absl::OkStatus();
}

absl::Status Version::Write(uint64_t offset, std::span<const std::byte> bytes) {
  LUTD_CHECK(offset + bytes.size() <= size_bytes());
  return DeviceStatus(backend_.Upload(master_.get() + offset, bytes));
}

void Version::Seal(uint32_t crc32) {
  filled_bytes_ = size_bytes();
  crc32_ = crc32;
}

absl::Status Version::Read(uint64_t offset, std::span<std::byte> into) const {
  LUTD_CHECK(offset + into.size() <= filled_bytes_);
  return DeviceStatus(backend_.Download(into, master_.get() + offset));
}

absl::StatusOr<std::shared_ptr<Version>> VersionAllocator::Reserve(
    const store::TableHeader& header) {
  const uint64_t size = ChargedBytes(header);
  MutexLock lock(mutex_);
  if (size > max_bytes_ - used_bytes_) {
    return MakeError(ErrorReason::kOutOfCapacity, "no room for ", size, " bytes: tables take ",
                     used_bytes_, ", and the limit is ", max_bytes_);
  }
  used_bytes_ += size;
  const uint64_t id = next_id_++;
  lock.Unlock();

  // The descriptor and the grid follow the rows, and are uploaded together.
  const TensorSpec& spec = header.spec;
  std::vector<std::byte> trailer = resolve::PackGrid(spec, header.grid);
  trailer.insert(trailer.begin(), sizeof(resident::TableDescriptor), std::byte{});
  const uint64_t trailer_offset = resident::DescriptorOffset(spec.size_bytes());
  backend::DeviceMemory master;
  std::error_code error =
      backend_.AllocateDevice(SaturatingAdd(trailer_offset, trailer.size()), master);
  resident::TableDescriptor descriptor{};
  if (master) {
    descriptor = resolve::Describe(spec, header.grid, master.get(),
                                   master.get() + resident::GridOffset(spec.size_bytes()));
    descriptor.id = id;
    std::memcpy(trailer.data(), &descriptor, sizeof descriptor);
    error = backend_.Upload(master.get() + trailer_offset, trailer);
  }
  if (!master || error) {
    Release(id, size);
    LUTD_RETURN_IF_ERROR(DeviceStatus(error));
    return MakeError(ErrorReason::kOutOfCapacity, "no room for ", size,
                     " bytes: the device is out of memory");
  }
  return std::shared_ptr<Version>(new Version(backend_, header, std::move(master), descriptor),
                                  [this, id, size](const Version* version) {
                                    delete version;
                                    Release(id, size);
                                  });
}

void VersionAllocator::Retire(const Version& version) {
  const MutexLock lock(mutex_);
  retired_ids_.insert(version.descriptor().id);
  retired_bytes_ += ChargedBytes(version.header());
}

void VersionAllocator::Reinstate(const Version& version) {
  const MutexLock lock(mutex_);
  if (retired_ids_.erase(version.descriptor().id) != 0) {
    retired_bytes_ -= ChargedBytes(version.header());
  }
}

bool VersionAllocator::WillHaveFree(uint64_t size_bytes) const {
  const MutexLock lock(mutex_);
  return retired_bytes_ != 0 && size_bytes <= max_bytes_ - (used_bytes_ - retired_bytes_);
}

uint64_t VersionAllocator::used_bytes() const {
  const MutexLock lock(mutex_);
  return used_bytes_;
}

void VersionAllocator::Release(uint64_t id, uint64_t size_bytes) {
  const MutexLock lock(mutex_);
  used_bytes_ -= size_bytes;
  if (retired_ids_.erase(id) != 0) retired_bytes_ -= size_bytes;
}

}  // namespace lutd::engine
