// From a size that is known at run time to a type that loads and stores it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "lutd/detail/arch/portable.h"

namespace lutd::detail {

// The widest word that divides a row.
constexpr uint32_t WordBytes(uint32_t row_bytes) {
  return std::min(row_bytes & -row_bytes, uint32_t{kVectorBytes});
}

template <uint32_t kRowBytes>
using WordOf = std::tuple_element_t<std::countr_zero(WordBytes(kRowBytes)),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint64_t, Vector>>;

// Calls `visit` with a value of the unsigned type of this size.
LUTD_DEVICE void WithUnsigned(uint32_t size_bytes, const auto& visit) {
  if (size_bytes == 4) {
    visit(uint32_t{});
  } else if (size_bytes == 8) {
    visit(uint64_t{});
  } else if (size_bytes == 2) {
    visit(uint16_t{});
  } else {
    visit(uint8_t{});
  }
}

// The same, or with a Vector.
LUTD_DEVICE void WithWord(uint32_t size_bytes, const auto& visit) {
  size_bytes == kVectorBytes ? visit(Vector{}) : WithUnsigned(size_bytes, visit);
}

// The bits of the number at an address in any memory, widened with zeros.
LUTD_DEVICE uint64_t LoadBits(const std::byte* number, uint32_t size_bytes) {
  uint64_t bits = 0;
  WithUnsigned(size_bytes, [&]<class Bits>(Bits /*type*/) { bits = LoadAs<Bits>(number); });
  ForbidReread();
  return bits;
}

}  // namespace lutd::detail
