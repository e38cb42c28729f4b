#include "server/engine/version.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "kernels/core/macros.h"
#include "kernels/core/sizes.h"
#include "kernels/portable.h"

namespace lutd {

Version::Version(Backend& backend, uint64_t id, TensorSpec spec, DeviceMemory master)
    : backend_(backend),
      spec_(std::move(spec)),
      master_(std::move(master)),
      handle_{id, master_.get(), spec_.shape[0], static_cast<uint32_t>(spec_.row_bytes())} {}

absl::Status Version::Append(std::span<const std::byte> bytes) {
  if (bytes.empty()) return absl::OkStatus();  // zlib takes a null pointer as a reset.
  if (bytes.size() > spec_.size_bytes() - filled_bytes_) {
    return CheckLength(spec_, filled_bytes_ + bytes.size());
  }
  LUTD_RETURN_IF_ERROR(DeviceStatus(backend_.Upload(master_.get() + filled_bytes_, bytes)));
  crc32_ = crc32_z(crc32_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  filled_bytes_ += bytes.size();
  return absl::OkStatus();
}

absl::Status Version::Read(uint64_t offset, std::span<std::byte> into) const {
  LUTD_CHECK(offset + into.size() <= filled_bytes_);
  return DeviceStatus(backend_.Download(into, master_.get() + offset));
}

absl::StatusOr<std::shared_ptr<Version>> VersionPool::Reserve(const TensorSpec& spec) {
  const uint64_t size = spec.size_bytes();
  uint64_t used = used_bytes_;
  do {
    if (size > max_bytes_ - used) {
      return absl::ResourceExhaustedError(absl::StrCat("no room for ", size, " bytes: tables take ",
                                                       used, ", and the limit is ", max_bytes_));
    }
  } while (!used_bytes_.compare_exchange_weak(used, used + size));

  DeviceMemory master =
      backend_.AllocateDevice(RoundUp<uint64_t>(std::max<uint64_t>(size, 1), kVectorBytes));
  if (!master) {
    used_bytes_ -= size;
    return absl::ResourceExhaustedError(
        absl::StrCat("no room for ", size, " bytes: the device is out of memory"));
  }
  return std::shared_ptr<Version>(new Version(backend_, next_id_++, spec, std::move(master)),
                                  [this, size](const Version* version) {
                                    delete version;
                                    used_bytes_ -= size;
                                  });
}

}  // namespace lutd
