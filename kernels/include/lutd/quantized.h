// Rows in 8 or 4 bits. Needs no CUDA.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include "lutd/detail/calls/flaws.h"
#include "lutd/detail/grid/wording.h"
#include "lutd/detail/quantized_row.h"
#include "lutd/limits.h"
#include "lutd/schema.h"

namespace lutd {

// A byte of a quantised table, in PyTorch's row-wise layout. See Quantization.
enum class PackedInt8 : uint8_t {};
enum class PackedInt4 : uint8_t {};

namespace detail {

template <class T>
concept PackedByte = std::same_as<T, PackedInt8> || std::same_as<T, PackedInt4>;

template <class T>
inline constexpr Quantization kQuantizationOf = Quantization::kNone;
template <>
inline constexpr Quantization kQuantizationOf<PackedInt8> = Quantization::kInt8;
template <>
inline constexpr Quantization kQuantizationOf<PackedInt4> = Quantization::kInt4;

// For a row that a lookup gives as numbers of `value_bytes` each.
inline Flaw ColumnsFlaw(size_t columns, size_t value_bytes, Quantization quantization) {
  if (columns == 0 || columns > kMaxRowBytes / value_bytes) {
    return Text("a row has 1 to ", kMaxRowBytes / value_bytes, " columns, not ", columns);
  }
  if (columns % CodesPerByte(quantization) == 0) return std::nullopt;
  return Text("int4 needs an even number of columns, and there are ", columns);
}

}  // namespace detail

// Packs rows of `columns` floats each, on the host, as a put does. Throws std::invalid_argument for
// the first row that has a NaN, an infinity, or a value too large for its scale and bias.
template <detail::PackedByte Packed>
std::vector<Packed> QuantizeRows(std::span<const float> values, size_t columns) {
  constexpr Quantization kQuantization = detail::kQuantizationOf<Packed>;
  detail::ThrowIfFlawed(detail::ColumnsFlaw(columns, sizeof(float), kQuantization));
  if (values.size() % columns != 0) {
    throw std::invalid_argument(
        detail::Text("lutd: ", values.size(), " values cannot fill rows of ", columns));
  }
  const size_t rows = values.size() / columns;
  const size_t row_bytes = detail::PackedRowBytes(kQuantization, columns);
  std::vector<Packed> packed(rows * row_bytes);
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(packed));
  for (size_t row = 0; row < rows; ++row) {
    if (!detail::QuantizeRow(kQuantization, values.subspan(row * columns, columns),
                             bytes.subspan(row * row_bytes, row_bytes))) {
      throw std::invalid_argument(
          detail::Text("lutd: row ", row, " cannot be quantised: it has a NaN, an infinity, or a ",
                       "value too large for its scale and bias"));
    }
  }
  return packed;
}

}  // namespace lutd
