#include "server/engine/catalog/version.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/crc32.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/schemas.h"
#include "common/sizes.h"
#include "kernels/resolve/packed_grid.h"
#include "lutd/limits.h"

namespace lutd::engine {

uint64_t ChargedBytes(const store::TableHeader& header) {
  return SaturatingAdd(DataBytes(header.spec, header.schema),
                       resolve::IndexBytes(header.spec, header.schema) +
                           resolve::CountNumbers(header.grid) * sizeof(double));
}

Version::Version(backend::Backend& backend, store::TableHeader header, backend::DeviceMemory master,
                 const resolve::Descriptors& descriptors)
    : backend_(backend),
      header_(std::move(header)),
      master_(std::move(master)),
      descriptors_(descriptors),
      indexed_bytes_(resolve::IndexedBytes(header_.spec, header_.schema)) {}

absl::Status Version::Append(std::span<const std::byte> bytes) {
  if (bytes.size() > size_bytes() - filled_bytes_) {
    return CheckDataLength(spec(), schema(), filled_bytes_ + bytes.size());
  }
  LUTD_RETURN_IF_ERROR(Write(filled_bytes_, bytes));
  crc32_ = Crc32(bytes, crc32_);
  filled_bytes_ += bytes.size();
  return absl::OkStatus();
}

absl::Status Version::Write(uint64_t offset, std::span<const std::byte> bytes) {
  LUTD_CHECK(offset + bytes.size() <= indexed_bytes_);
  return DeviceStatus(backend_.Upload(master_.get() + offset, bytes));
}

void Version::Seal(uint32_t crc32) {
  filled_bytes_ = size_bytes();
  crc32_ = crc32;
}

absl::Status Version::IndexKeys() {
  // A build takes 40 bytes of host memory for each key, so large ones take turns.
  static std::mutex large_builds;
  std::unique_lock turn(large_builds, std::defer_lock);
  if (descriptor(Part::kIndex).keys > 1 << 20) turn.lock();

  // In pieces, since other uploads and downloads wait for each.
  const auto in_pieces = [](uint64_t offset, auto bytes, const auto& move) {
    for (uint64_t at = 0; at < bytes.size(); at += kChunkBytes) {
      LUTD_RETURN_IF_ERROR(
          move(offset + at, bytes.subspan(at, std::min(bytes.size() - at, kChunkBytes))));
    }
    return absl::OkStatus();
  };
  return resolve::BuildIndex(
      spec(), schema(),
      [&](uint64_t offset, std::span<std::byte> to) {
        return in_pieces(offset, to, std::bind_front(&Version::Read, this));
      },
      [&](uint64_t offset, std::span<const std::byte> from) {
        return in_pieces(offset, from, std::bind_front(&Version::Write, this));
      });
}

absl::Status Version::Read(uint64_t offset, std::span<std::byte> into) const {
  LUTD_CHECK(filled_bytes_ == size_bytes());
  LUTD_CHECK(offset + into.size() <= indexed_bytes_);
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
  const uint64_t id = std::exchange(next_id_, next_id_ + 2);  // The next is for its index.
  lock.Unlock();

  // The descriptors and the grid are uploaded together.
  const TensorSpec& spec = header.spec;
  std::vector<std::byte> trailer = resolve::PackGrid(spec, header.grid);
  trailer.insert(trailer.begin(), sizeof(resolve::Descriptors), std::byte{});
  const uint64_t trailer_offset = resolve::IndexedBytes(spec, header.schema);
  backend::DeviceMemory master;
  std::error_code error =
      backend_.AllocateDevice(SaturatingAdd(trailer_offset, trailer.size()), master);
  resolve::Descriptors descriptors{};
  if (master) {
    descriptors = resolve::Describe(spec, header.schema, header.grid, master.get(),
                                    master.get() + trailer_offset + sizeof descriptors, id);
    std::memcpy(trailer.data(), &descriptors, sizeof descriptors);
    error = backend_.Upload(master.get() + trailer_offset, trailer);
  }
  if (!master || error) {
    Release(id, size);
    LUTD_RETURN_IF_ERROR(DeviceStatus(error));
    return MakeError(ErrorReason::kOutOfCapacity, "no room for ", size,
                     " bytes: the device is out of memory");
  }
  return std::shared_ptr<Version>(new Version(backend_, header, std::move(master), descriptors),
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
