// The checksum of tables' data.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace lutd {

// Returns zlib's CRC-32 of `bytes`. To continue a checksum, pass the one so far as `before`.
inline uint32_t Crc32(std::span<const std::byte> bytes, uint32_t before = 0) {
  if (bytes.empty()) return before;  // zlib takes a null pointer as a reset.
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace lutd
