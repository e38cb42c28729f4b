// What an operation needs to know of a table, wherever its rows are read from.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/number_type.h"

namespace lutd::detail {

struct GridRef;

// Describes one immutable version of a table. A new kind of table adds its fields here.
struct alignas(16) TableDescriptor {
  constexpr uint64_t size_bytes() const { return rows * row_bytes; }

  uint64_t id;              // Never repeats, unlike the address. Only the daemon sets it.
  const std::byte* master;  // All rows, in device memory.
  uint64_t rows;
  uint32_t row_bytes;
  NumberType element = {};
  bool has_even_grid = false;     // No knots, logarithms, shapers or per-channel curves.
  const GridRef* grid = nullptr;  // In device memory. Only an interp reads it.
};

}  // namespace lutd::detail
