// The element types of tables and indices.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace lutd {

// The numbers are those of `lutd.v1.DataType`.
enum class DType : uint8_t {
  kBool = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kRecord,  // Opaque bytes, described by a `Record`.
};

constexpr bool IsInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUint64; }

constexpr bool IsSignedInteger(DType dtype) {
  return dtype >= DType::kInt8 && dtype <= DType::kInt64;
}

// float16, bfloat16, float32 and float64: the floating-point types that lutd computes with.
constexpr bool IsReal(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }

// The bytes of one element; 0 for `kRecord`, whose size is not part of the dtype.
constexpr uint32_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kInt8:
    case DType::kUint8:
    case DType::kFloat8E4M3:
    case DType::kFloat8E5M2:
      return 1;
    case DType::kInt16:
    case DType::kUint16:
    case DType::kFloat16:
    case DType::kBfloat16:
      return 2;
    case DType::kInt32:
    case DType::kUint32:
    case DType::kFloat32:
      return 4;
    case DType::kInt64:
    case DType::kUint64:
    case DType::kFloat64:
    case DType::kComplex64:
      return 8;
    case DType::kComplex128:
      return 16;
    case DType::kRecord:
      break;
  }
  return 0;
}

// NumPy's or PyTorch's name for the dtype, such as "uint8" or "bfloat16".
std::string_view NameOf(DType dtype);

// The dtype of a built-in arithmetic type.
template <class T>
  requires(std::is_arithmetic_v<T> && sizeof(T) <= 8)
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  } else {
    auto dtype = std::is_signed_v<T> ? DType::kInt8 : DType::kUint8;
    while (SizeOf(dtype) < sizeof(T)) dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
    return dtype;
  }
}

}  // namespace lutd
