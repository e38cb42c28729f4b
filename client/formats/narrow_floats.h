// Floating-point types of 8 and 16 bits.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "lutd/dtype.h"

namespace lutd {

constexpr bool IsNarrowFloat(DType dtype) {
  return dtype >= DType::kFloat8E4M3 && dtype <= DType::kBfloat16;
}

// The exact value of one element.
inline float Widen(DType dtype, const std::byte* element) {
  uint32_t bits = 0;
  std::memcpy(&bits, element, SizeOf(dtype));
  if (dtype == DType::kBfloat16) return std::bit_cast<float>(bits << 16);

  const bool is_e4m3 = dtype == DType::kFloat8E4M3;
  const int exponent_bits = is_e4m3 ? 4 : 5;
  const int mantissa_bits = 8 * static_cast<int>(SizeOf(dtype)) - 1 - exponent_bits;
  const int top_exponent = (1 << exponent_bits) - 1;
  const int exponent = static_cast<int>(bits >> mantissa_bits) & top_exponent;
  const uint32_t mantissa = bits & ((1U << mantissa_bits) - 1);
  const float sign = bits >> (exponent_bits + mantissa_bits) != 0 ? -1.0F : 1.0F;

  // e4m3 spends its top exponent on numbers, and keeps only one pattern for NaN.
  if (exponent == top_exponent && (!is_e4m3 || mantissa == 7)) {
    return std::copysign(mantissa == 0 ? INFINITY : NAN, sign);
  }
  const uint32_t significand = exponent == 0 ? mantissa : mantissa | 1U << mantissa_bits;
  const int scale = (exponent == 0 ? 1 : exponent) - top_exponent / 2 - mantissa_bits;
  return sign * std::ldexp(static_cast<float>(significand), scale);
}

}  // namespace lutd
