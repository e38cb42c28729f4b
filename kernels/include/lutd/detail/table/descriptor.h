// What an operation needs to know of a table, wherever its rows are read from.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/number_type.h"
#include "lutd/detail/quantized_row.h"
#include "lutd/schema.h"

namespace lutd::detail {

struct GridRef;

// Describes one immutable version of a table. A new kind of table adds its fields here.
struct alignas(16) TableDescriptor {
  constexpr uint64_t size_bytes() const { return rows * row_bytes; }

  // Whether a pool reads its rows through a RowDecoder, and gives float32.
  constexpr bool is_encoded() const {
    return is_quantized() || element.dtype == DType::kFloat8E4M3 ||
           element.dtype == DType::kFloat8E5M2;
  }
  constexpr bool is_quantized() const { return quantization != Quantization::kNone; }
  // For a table of numbers.
  constexpr uint32_t columns() const {
    return is_quantized() ? ColumnsOf(quantization, row_bytes) : row_bytes / element.size_bytes;
  }

  uint64_t id;              // Never repeats, unlike the address. Only the daemon sets it.
  const std::byte* master;  // All rows, in device memory.
  uint64_t rows;            // With the default row, which is the last.
  uint32_t row_bytes;
  NumberType element = {};
  bool has_even_grid = false;     // No knots, logarithms, shapers or per-channel curves.
  Quantization quantization = Quantization::kNone;
  const GridRef* grid = nullptr;  // In device memory. Only an interp reads it.
  uint32_t keys = 0;              // If the table is a KeyIndex: how many it holds.
};

}  // namespace lutd::detail
