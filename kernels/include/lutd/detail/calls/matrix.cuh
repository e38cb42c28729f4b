// A user's table of numbers, which may be encoded: a pointer, with its rows and columns.
#pragma once

#include <cuda_fp8.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "lutd/detail/grid/wording.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/detail/table/number_row.cuh"
#include "lutd/quantized.h"

namespace lutd::detail {

// Those that a lookup turns into floats.
template <class T>
concept EncodedElement =
    PackedByte<T> || std::same_as<T, __nv_fp8_e4m3> || std::same_as<T, __nv_fp8_e5m2>;

template <class T>
concept MatrixElement = RealNumber<T> || EncodedElement<T>;

template <class Element>
using ValueOf = std::conditional_t<EncodedElement<Element>, float, Element>;

// For a table that kernels read in whole vectors. Only its start can be checked, and not its
// padding.
inline Flaw AlignmentFlaw(const void* table) {
  if (AlignmentOf(table) == kVectorBytes) return std::nullopt;
  return "the table must start on a multiple of 16 bytes, as a DeviceTable does";
}

template <MatrixElement Element>
Flaw MatrixFlaw(const Element* table, size_t columns) {
  if (Flaw flaw = ColumnsFlaw(columns, sizeof(ValueOf<Element>), kQuantizationOf<Element>)) {
    return flaw;
  }
  return EncodedElement<Element> ? AlignmentFlaw(table) : std::nullopt;
}

template <MatrixElement Element>
TableDescriptor DescribeMatrix(const Element* table, size_t rows, size_t columns) {
  TableDescriptor stored{.id = 0,
                         .master = reinterpret_cast<const std::byte*>(table),
                         .rows = rows,
                         .row_bytes = static_cast<uint32_t>(columns * sizeof(Element))};
  if constexpr (RealNumber<Element>) {
    stored.element = NumberTypeOf<Element>();
  } else if constexpr (PackedByte<Element>) {
    stored.row_bytes = PackedRowBytes(kQuantizationOf<Element>, columns);
  } else {
    constexpr bool kIsE4M3 = std::same_as<Element, __nv_fp8_e4m3>;
    stored.element = NumberType::Of(kIsE4M3 ? DType::kFloat8E4M3 : DType::kFloat8E5M2);
  }
  return Decoded(stored, kQuantizationOf<Element>);
}

}  // namespace lutd::detail
