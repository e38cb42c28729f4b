// What an operation needs to know of a table, wherever its rows are read from.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/number_type.h"
#include "lutd/detail/quantized_row.h"
#include "lutd/schema.h"

namespace lutd::detail {

struct GridRef;

// How rows that an operation sees as float32 are stored. See RowDecoder.
enum class Encoding : uint8_t { kNone, kInt8, kInt4, kFloat8E4M3, kFloat8E5M2 };

// Describes one immutable version of a table. A new kind of table adds its fields here.
struct alignas(16) TableDescriptor {
  constexpr bool is_encoded() const { return encoding != Encoding::kNone; }
  constexpr uint32_t stored_row_bytes() const {
    return is_encoded() ? encoded_row_bytes : row_bytes;
  }
  constexpr uint64_t size_bytes() const { return rows * stored_row_bytes(); }

  uint64_t id;              // Never repeats, unlike the address. Only the daemon sets it.
  const std::byte* master;  // All rows, in device memory.
  uint64_t rows;            // With the default row, which is the last.
  uint32_t row_bytes;       // As an operation sees them.
  NumberType element = {};
  bool has_even_grid = false;  // No knots, logarithms, shapers or per-channel curves.
  Encoding encoding = Encoding::kNone;
  const GridRef* grid = nullptr;  // In device memory. Only an interp reads it.
  uint32_t encoded_row_bytes = 0;
  uint32_t keys = 0;  // If the table is a KeyIndex: how many it holds.
};

constexpr bool IsFloat8(DType dtype) {
  return dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2;
}

// The same table as float32, if it is quantised or holds float8. Otherwise as it is.
constexpr TableDescriptor Decoded(TableDescriptor table, Quantization quantization) {
  uint32_t columns = table.row_bytes;
  if (quantization != Quantization::kNone) {
    table.encoding = quantization == Quantization::kInt8 ? Encoding::kInt8 : Encoding::kInt4;
    columns = ColumnsOf(quantization, table.row_bytes);
  } else if (IsFloat8(table.element.dtype)) {
    const bool is_e4m3 = table.element.dtype == DType::kFloat8E4M3;
    table.encoding = is_e4m3 ? Encoding::kFloat8E4M3 : Encoding::kFloat8E5M2;
  } else {
    return table;
  }
  table.encoded_row_bytes = table.row_bytes;
  table.row_bytes = columns * sizeof(float);
  table.element = NumberType::Of(DType::kFloat32);
  return table;
}

}  // namespace lutd::detail
