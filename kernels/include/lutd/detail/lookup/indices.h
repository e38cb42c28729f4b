// From indices of any integer type to row numbers.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/number_type.h"
#include "lutd/lookup.h"

namespace lutd::detail {

// What an index out of range can stand for: a row of zeros, or an error. No table is this long.
inline constexpr uint64_t kZeroRow = UINT64_MAX - 1;
inline constexpr uint64_t kBadRow = UINT64_MAX;

// An index whose bits are below this is in [0, rows), and those bits are its row.
constexpr uint64_t InRangeLimit(NumberType type, uint64_t rows) {
  return type.is_signed() ? std::min(rows, type.largest() + 1) : rows;
}

// Whether a pool leaves the index out.
constexpr bool IsSkipped(const Lookup& lookup, uint64_t index_bits) {
  return lookup.pool.skip_negative && IndexValue(index_bits, lookup.input_type).negative;
}

// The row that a gather takes for any other index, or `kZeroRow`, or `kBadRow`.
LUTD_DEVICE_COLD uint64_t RowForOutOfRange(uint64_t bits, NumberType type, uint64_t rows,
                                           GatherMode mode) {
  if (mode == GatherMode::kFill) return kZeroRow;
  if (rows == 0) return kBadRow;
  const IndexValue index(bits, type);
  if (mode == GatherMode::kClip) return index.negative ? 0 : rows - 1;
  if (mode == GatherMode::kWrap) {
    const uint64_t remainder = index.magnitude % rows;
    return index.negative && remainder != 0 ? rows - remainder : remainder;
  }
  return index.negative && index.magnitude <= rows ? rows - index.magnitude : kBadRow;
}

}  // namespace lutd::detail
