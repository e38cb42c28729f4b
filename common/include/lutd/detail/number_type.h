// What can be worked out from a dtype.
#pragma once

#include <cstdint>

#include "lutd/dtype.h"

namespace lutd::detail {

// A dtype with its size, which the kernel would otherwise go through a switch for.
struct NumberType {
  static constexpr NumberType Of(DType dtype) {
    return {dtype, static_cast<uint8_t>(SizeOf(dtype))};
  }

  constexpr uint64_t mask() const { return UINT64_MAX >> (64 - 8 * size_bytes); }
  // Whether a float holds every value.
  constexpr bool fits_float() const { return size_bytes <= 2 || dtype == DType::kFloat32; }

  // For integers.
  constexpr bool is_signed() const { return IsSignedInteger(dtype); }
  constexpr uint64_t largest() const { return mask() >> (is_signed() ? 1 : 0); }

  DType dtype;
  uint8_t size_bytes;
};

// An index as a sign and a magnitude, which between them hold every int64 and uint64.
struct IndexValue {
  // `bits` is the index as stored, widened with zeros.
  constexpr IndexValue(uint64_t bits, NumberType type)
      : negative(bits > type.largest()), magnitude(negative ? -bits & type.mask() : bits) {}

  bool negative;
  uint64_t magnitude;
};

}  // namespace lutd::detail
