// The checksum of tables' data.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace lutd {

// Returns zlib's CRC-32 of `bytes`. To continue a checksum, pass the one so far as `before`.
inline uint32_t Crc32(std::span<const std::byte> bytes, uint32_t before = 0) {
  if (bytes.empty()) return before;  // zlib takes a null pointer as a reset.
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

inline uint32_t Crc32(std::string_view text) { return Crc32(std::as_bytes(std::span(text))); }

// Returns the CRC-32 of two runs of bytes, one after the other, from the CRC-32 of each.
inline uint32_t JoinCrc32(uint32_t first, uint32_t second, uint64_t second_bytes) {
  return crc32_combine(first, second, static_cast<z_off_t>(second_bytes));
}

}  // namespace lutd
