// From indices of any integer type to row numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/job.h"
#include "kernels/portable.h"

namespace lutd {

// No table has this many rows.
inline constexpr uint64_t kZeroRow = UINT64_MAX - 1;
inline constexpr uint64_t kBadRow = UINT64_MAX;

// An index as a sign and a magnitude, which between them hold every int64 and uint64.
struct IndexValue {
  // `bits` is the index as stored, widened with zeros.
  constexpr IndexValue(uint64_t bits, IndexType type) {
    const uint64_t sign_bit = uint64_t{1} << (8 * type.size_bytes - 1);
    negative = type.is_signed && (bits & sign_bit) != 0;
    magnitude = negative ? 2 * sign_bit - bits : bits;
  }

  bool negative;
  uint64_t magnitude;
};

// The row for an index outside [0, rows), or `kZeroRow`, or `kBadRow`.
LUTD_DEVICE_COLD uint64_t RowForOutlier(uint64_t bits, IndexType type, uint64_t rows,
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

// One thread's view of a run of a job's indices that lies in shared memory. The index type is a
// shift and a mask rather than a template parameter, which keeps the kernel an eighth of the size.
class IndexReader {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  // The run has `count` indices and starts `lead_bytes` into `stage`.
  LUTD_DEVICE IndexReader(const Job& job, const std::byte* stage, uint32_t lead_bytes,
                          uint32_t count)
      : job_(job),
        stage_(stage),
        lead_bytes_(lead_bytes),
        count_(count),
        index_bytes_(job.index_type.size_bytes),
        mask_(UINT64_MAX >> (64 - 8 * index_bytes_)) {
    const uint64_t rows = job.table.rows;
    plain_limit_ = job.index_type.is_signed ? std::min(rows, mask_ / 2 + 1) : rows;
  }

  // The rows that the indices at these positions select, with `kZeroRow` for a bad one. Positions
  // past the run's end, which only padding has, stand for its last.
  template <size_t kCount>
  LUTD_DEVICE std::array<uint64_t, kCount> Rows(std::array<uint32_t, kCount> positions) {
    std::array<uint64_t, kCount> rows;
    bool all_plain = true;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      positions[i] = std::min(positions[i], count_ - 1);
      const uint32_t at = lead_bytes_ + positions[i] * index_bytes_;
      rows[i] = LoadAs<uint64_t>(stage_ + (at & ~7U)) >> (at & 7) * 8 & mask_;
      all_plain &= rows[i] < plain_limit_;
    }
    if (all_plain) return rows;

    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      if (rows[i] >= plain_limit_) rows[i] = Resolve(rows[i], positions[i]);
    }
    return rows;
  }

  // The least position at which Rows met a bad index, or `kNone`.
  LUTD_DEVICE uint32_t first_bad() const { return first_bad_; }

 private:
  LUTD_DEVICE uint64_t Resolve(uint64_t bits, uint32_t position) {
    const uint64_t row = RowForOutlier(bits, job_.index_type, job_.table.rows, job_.mode);
    if (row != kBadRow) return row;
    first_bad_ = std::min(first_bad_, position);
    return kZeroRow;
  }

  const Job& job_;
  const std::byte* stage_;
  uint32_t lead_bytes_;
  uint32_t count_;
  uint32_t index_bytes_;
  uint64_t mask_;
  uint64_t plain_limit_;  // Below this, an index's bits are its row.
  uint32_t first_bad_ = kNone;
};

}  // namespace lutd
