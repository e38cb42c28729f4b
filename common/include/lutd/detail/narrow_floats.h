// Floating-point types of 8 and 16 bits, on the host.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "lutd/dtype.h"

namespace lutd::detail {

constexpr bool IsNarrowFloat(DType dtype) {
  return dtype >= DType::kFloat8E4M3 && dtype <= DType::kBfloat16;
}

struct FloatFormat {
  constexpr explicit FloatFormat(DType dtype) {
    const int width = 8 * static_cast<int>(SizeOf(dtype));
    int exponent_bits = dtype == DType::kFloat8E4M3 ? 4 : 5;
    if (dtype == DType::kBfloat16) exponent_bits = 8;
    mantissa_bits = width - 1 - exponent_bits;
    bias = (1 << (exponent_bits - 1)) - 1;
    sign_bit = 1U << (width - 1);
    // e4m3 spends its top exponent on numbers. It has no infinity, and overflows to its one NaN.
    overflow = dtype == DType::kFloat8E4M3 ? nan() : nan() >> mantissa_bits << mantissa_bits;
  }

  constexpr uint32_t nan() const { return sign_bit - 1; }

  int mantissa_bits;
  int bias;
  uint32_t sign_bit;
  uint32_t overflow;  // The first pattern past the finite numbers.
};

// The exact value of one element.
inline float Widen(DType dtype, const std::byte* element) {
  auto bits = std::to_integer<uint32_t>(element[0]);
  if (SizeOf(dtype) == 2) bits |= std::to_integer<uint32_t>(element[1]) << 8;
  const FloatFormat format(dtype);
  const uint32_t magnitude = bits & ~format.sign_bit;
  const float sign = bits == magnitude ? 1.0F : -1.0F;
  if (magnitude >= format.overflow) {
    const bool is_nan = magnitude > format.overflow || magnitude == format.nan();
    return std::copysign(is_nan ? NAN : INFINITY, sign);
  }
  // In a float's place the bits are right but for the bias, subnormals included.
  const auto rebias = std::bit_cast<float>((254 - format.bias) << 23);
  return sign * std::bit_cast<float>(magnitude << (23 - format.mantissa_bits)) * rebias;
}

// The bits of the nearest element, with ties to even.
inline uint16_t Narrow(DType dtype, double value) {
  const FloatFormat format(dtype);
  const uint32_t sign = std::signbit(value) ? format.sign_bit : 0;
  if (std::isnan(value)) return sign | format.nan();
  const double magnitude = std::min(std::fabs(value), 0x1p200);
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  const auto significand =
      static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  // The significand's leading one, and any carry from rounding, add to the exponent.
  const uint32_t bits = ((exponent + format.bias - 1) << format.mantissa_bits) + significand;
  return sign | std::min(bits, format.overflow);
}

}  // namespace lutd::detail
