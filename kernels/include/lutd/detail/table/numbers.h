// Numbers whose dtype is known only at run time. Each travels as its bits, widened with zeros.
//
// A dtype costs a shift, a mask and a branch that the whole block takes together. A loop for each
// combination of dtypes would make the kernel many times the size.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/number_type.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include "lutd/detail/narrow_floats.h"
#endif

namespace lutd::detail {

#ifdef __CUDACC__

LUTD_DEVICE float WidenBits(DType dtype, uint16_t bits) {
  return dtype == DType::kFloat16 ? __half2float(__ushort_as_half(bits))
                                  : __bfloat162float(__ushort_as_bfloat16(bits));
}

template <class Real>
LUTD_DEVICE uint16_t NarrowToBits(DType dtype, Real value) {
  return dtype == DType::kFloat16 ? __half_as_ushort(value) : __bfloat16_as_ushort(value);
}

// Saturates. NaN may give anything.
LUTD_DEVICE uint32_t FloorToUnsigned(double x) { return __double2uint_rd(x); }

// Byte `i` of the word. A GPU converts an integer four times as slowly as it adds, so this puts the
// byte into the mantissa of 2^23, and takes that away.
LUTD_DEVICE float ByteAsFloat(uint32_t word, uint32_t i) {
  return __uint_as_float(__byte_perm(word, 0x4b00'0000, 0x7650 + i)) - 0x1p23F;
}

#else

LUTD_DEVICE uint32_t FloorToUnsigned(double x) {
  return static_cast<uint32_t>(std::fmin(std::fmax(x, 0.0), UINT32_MAX));
}

LUTD_DEVICE float ByteAsFloat(uint32_t word, uint32_t i) {
  return static_cast<uint8_t>(word >> 8 * i);
}

LUTD_DEVICE float WidenBits(DType dtype, uint16_t bits) {
  return Widen(dtype, reinterpret_cast<const std::byte*>(&bits));
}

LUTD_DEVICE uint16_t NarrowToBits(DType dtype, double value) { return Narrow(dtype, value); }

#endif

// Not inlined, or its mask would occupy registers in every loop.
template <class Real>
LUTD_DEVICE_COLD Real DecodeInteger(NumberType type, uint64_t bits) {
  if (bits <= type.largest()) return static_cast<Real>(bits);
  return static_cast<Real>(static_cast<int64_t>(bits | ~type.mask()));
}

template <class Real>
LUTD_DEVICE Real Decode(NumberType type, uint64_t bits) {
  if (type.dtype == DType::kFloat32) return stdx::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.dtype == DType::kFloat64) return static_cast<Real>(stdx::bit_cast<double>(bits));
  if (IsReal(type.dtype)) return WidenBits(type.dtype, static_cast<uint16_t>(bits));
  return DecodeInteger<Real>(type, bits);
}

// The same for a type that is no integer, with no call.
template <class Real>
LUTD_DEVICE Real DecodeReal(NumberType type, uint64_t bits) {
  if (type.size_bytes == 4) return stdx::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.size_bytes == 8) return static_cast<Real>(stdx::bit_cast<double>(bits));
  return WidenBits(type.dtype, static_cast<uint16_t>(bits));
}

// Saturates, and takes NaN as 0. Not inlined, or its limits would occupy registers in every loop.
template <class Real>
LUTD_DEVICE_COLD uint64_t EncodeInteger(NumberType type, Real whole) {
  const auto largest = static_cast<Real>(type.largest());
  if (whole >= largest) return type.largest();
  if (whole > 0) return static_cast<uint64_t>(whole);
  if (!type.is_signed() || std::isnan(whole)) return 0;
  return static_cast<int64_t>(std::fmax(whole, -largest - 1)) & type.mask();
}

// Rounds to the nearest, with ties to even.
template <class Real>
LUTD_DEVICE uint64_t Encode(NumberType type, Real value) {
  if (type.dtype == DType::kFloat32) return stdx::bit_cast<uint32_t>(static_cast<float>(value));
  if (type.dtype == DType::kFloat64) return stdx::bit_cast<uint64_t>(static_cast<double>(value));
  if (IsReal(type.dtype)) return NarrowToBits(type.dtype, value);
  return EncodeInteger(type, std::rint(value));
}

}  // namespace lutd::detail
