// Interpolation in floats on an evenly spaced grid, from device memory to device memory.
//
// A lane makes the stencil of one point. The warp then passes stencils round, so that neighbouring
// lanes take neighbouring channels, and both the table's reads and the stores coalesce.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/interp/stencil.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/detail/table/numbers.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

template <class Block>
class StreamedInterp {
 public:
  LUTD_DEVICE StreamedInterp(const Block& block, const TableDescriptor& descriptor,
                             const Lookup& lookup, const TileRun& run, std::byte* stage)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        extent_(lookup, run),
        row_bytes_(lookup.tiling.row_bytes),
        rows_per_byte_(row_bytes_),
        output_(lookup.output + extent_.offset),
        stage_(stage) {}

  LUTD_DEVICE uint32_t lookups() const { return extent_.lookups(); }

  LUTD_DEVICE void Run(const TableRef<Block>& table, bool is_whole) const {
    const bool is_local = is_whole && table.span() == 1 && row_bytes_ <= kVectorBytes;
    is_local ? RunOn(table.share()) : RunOn(table);
  }

 private:
  using PointStencil = Stencil<float, uint32_t>;

  // As EvenSpacing::Locate, in fewer instructions.
  struct Axis {
    LUTD_DEVICE void AddTo(PointStencil& stencil, double x) const {
      const uint32_t cell = std::min(FloorToUnsigned((x - first) * per_step), last_cell);
      stencil.AddAxis(stride_bytes, cell, (x - first - cell * step) * per_step);
    }

    double first;
    double step;
    double per_step;
    uint32_t last_cell;
    uint32_t stride_bytes;
  };

  LUTD_DEVICE void RunOn(const auto& table) const {
    if (lookup_.interp.method == InterpMethod::kTetrahedral) {
      Interpolate<InterpMethod::kTetrahedral, 3>(table);
    } else if (lookup_.interp.rank == 3) {
      Interpolate<InterpMethod::kLinear, 3>(table);
    } else if (lookup_.interp.rank == 2) {
      Interpolate<InterpMethod::kLinear, 2>(table);
    } else {
      Interpolate<InterpMethod::kLinear, 1>(table);
    }
  }

  template <InterpMethod kMethod, uint32_t kRank, class Table>
  LUTD_DEVICE void Interpolate(Table table) const {
    constexpr bool kIsLocal = std::is_same_v<Table, LocalRef>;
    // A thread's points in one pass: fewer with a TableRef, whose addresses take more registers.
    constexpr uint32_t kPoints = (kIsLocal ? 16 : 8) >> kRank;
    constexpr uint32_t kStep = kPoints * Block::kThreads;
    constexpr uint32_t kPointBytes = kRank * sizeof(float);
    const std::array<Axis, kRank> axes = Axes<kRank>();
    // Whether a cell's corners lie side by side in twos, so that one load takes both. Corners that
    // are loaded apart mostly share a line, which is one read of L2 but two of a peer.
    const bool has_pairs =
        kMethod == InterpMethod::kLinear && axes.back().stride_bytes == sizeof(float);
    if constexpr (!kIsLocal) table.LimitPeers(has_pairs ? table.span() / 2 : 1);
    const std::byte* const input = lookup_.input + extent_.first_item * kPointBytes;
    const auto fetch = [&](uint32_t first) {
      std::array<std::array<float, kRank>, kPoints> points;
      LUTD_UNROLL
      for (uint32_t i = 0; i < kPoints; ++i) {
        const uint32_t point =
            std::min(first + i * Block::kLanes + block_.lane(), extent_.items - 1);
        const std::byte* const from = input + size_t{point} * kPointBytes;
        LUTD_UNROLL
        for (uint32_t axis = 0; axis < kRank; ++axis) {
          points[i][axis] = LoadOnce<float>(from + axis * sizeof(float));
        }
      }
      return points;
    };

    uint32_t first = block_.warp() * kPoints * Block::kLanes;
    auto points = fetch(first);
    LUTD_NO_UNROLL
    for (; first < extent_.items; first += kStep) {
      std::array<PointStencil, kPoints> stencils{};
      LUTD_UNROLL
      for (uint32_t i = 0; i < kPoints; ++i) {
        stencils[i] = PointStencil(kMethod);
        bool is_nan = false;
        LUTD_UNROLL
        for (uint32_t axis = 0; axis < kRank; ++axis) {
          axes[axis].AddTo(stencils[i], points[i][axis]);
          is_nan |= std::isnan(points[i][axis]);
        }
        stencils[i].Finish(is_nan);
      }
      points = fetch(first + kStep);
      const uint32_t ahead = first + 2 * kStep;
      Prefetch(input, ahead * kPointBytes,
               std::min(ahead + kPoints * Block::kLanes, extent_.items) * kPointBytes,
               block_.lane(), Block::kLanes);
      if constexpr (!kIsLocal && kMethod == InterpMethod::kLinear) {
        if (has_pairs) {
          WriteColumn(stencils, (first + block_.lane()) * sizeof(float), [&](const auto& stencil) {
            return stencil.ApplyToPairs([&](uint32_t offset) { return LoadPair(table, offset); });
          });
          continue;
        }
      }
      WriteRows<kRank>(table, stencils, first);
    }
  }

  // For the warp's points from `first` on. Stencil i of lane n is that of point i * kLanes + n.
  template <uint32_t kRank, size_t kPoints>
  LUTD_DEVICE void WriteRows(const TableRef<Block>& table,
                             const std::array<PointStencil, kPoints>& stencils,
                             uint32_t first) const {
    LUTD_NO_UNROLL
    for (uint32_t at = block_.lane() * sizeof(float); at < Block::kLanes * row_bytes_;
         at += Block::kLanes * sizeof(float)) {
      const uint32_t lane = rows_per_byte_.Times(at);
      const uint32_t column = at - lane * row_bytes_;
      std::array<PointStencil, kPoints> mine = stencils;
      if (row_bytes_ != sizeof(float)) {
        LUTD_UNROLL
        for (PointStencil& stencil : mine) stencil = stencil.OfLane<kRank>(block_, lane);
      }
      WriteColumn(mine, first * row_bytes_ + at,
                  [&](const auto& stencil) { return ValueAt(table, stencil, column); });
    }
  }

  // Narrow rows in this SM gain nothing from the shuffles. Each lane makes its own point's row, and
  // the rows pass through the stage, since stores of parts of lines are slow in L2.
  template <uint32_t kRank, size_t kPoints>
  LUTD_DEVICE void WriteRows(LocalRef table, const std::array<PointStencil, kPoints>& stencils,
                             uint32_t first) const {
    if (row_bytes_ == sizeof(float)) {
      WriteColumn(stencils, (first + block_.lane()) * sizeof(float),
                  [&](const auto& stencil) { return ValueAt(table, stencil, 0); });
      return;
    }
    using Word = Pack<float, std::min(Block::kLanes, 4U)>;  // Divides the warp's rows.
    static_assert(Block::kThreads * kVectorBytes <= kStageBytes);
    std::byte* const rows = stage_ + block_.warp() * Block::kLanes * kVectorBytes;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) {
      block_.SyncWarp();
      LUTD_NO_UNROLL
      for (uint32_t column = 0; column < row_bytes_; column += sizeof(float)) {
        StoreAs(rows + block_.lane() * row_bytes_ + column, ValueAt(table, stencils[i], column));
      }
      block_.SyncWarp();
      const uint32_t start = (first + i * Block::kLanes) * row_bytes_;
      const uint32_t end = std::min(start + Block::kLanes * row_bytes_, extent_.size_bytes);
      LUTD_UNROLL
      for (uint32_t part = 0; part < kVectorBytes / sizeof(Word); ++part) {
        const uint32_t at = (part * Block::kLanes + block_.lane()) * sizeof(Word);
        if (start + at < end) StoreOnce(output_ + (start + at), LoadAs<Word>(rows + at));
      }
    }
  }

  static LUTD_DEVICE float ValueAt(const auto& table, const PointStencil& stencil,
                                   uint32_t column) {
    const auto part = table.From(column);
    return stencil.ApplyUnrolled(
        [&](uint32_t offset) { return part.template Load<float>(offset); });
  }

  // Two neighbours. Three times in four they share a vector, and then take one read.
  static LUTD_DEVICE std::array<float, 2> LoadPair(const TableRef<Block>& table, uint32_t offset) {
    const auto four = table.template Load<Pack<float, 4>>(offset / kVectorBytes * kVectorBytes);
    const bool is_odd = (offset & 4) != 0;
    const bool is_high = (offset & 8) != 0;
    const float fifth = is_odd && is_high ? table.template Load<float>(offset + 4) : 0;
    const float middle = is_high ? four[3] : four[1];
    if (is_odd) return {middle, is_high ? fifth : four[2]};
    return {is_high ? four[2] : four[0], middle};
  }

  // The first stencil's value goes to byte `at` of the run's output.
  template <size_t kPoints>
  LUTD_DEVICE void WriteColumn(const std::array<PointStencil, kPoints>& stencils, uint32_t at,
                               const auto& value_of) const {
    std::array<float, kPoints> values;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) values[i] = value_of(stencils[i]);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) {
      const uint32_t to = at + i * Block::kLanes * row_bytes_;
      if (to < extent_.size_bytes) StoreOnce(output_ + to, values[i]);
    }
  }

  template <uint32_t kRank>
  LUTD_DEVICE std::array<Axis, kRank> Axes() const {
    const GridRef& grid = *descriptor_.grid;
    std::array<Axis, kRank> axes;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kRank; ++i) {
      const EvenSpacing& spacing = grid.axes[i].spacing;
      axes[i] = {spacing.first, spacing.step, spacing.per_step,
                 static_cast<uint32_t>(spacing.last_cell()),
                 static_cast<uint32_t>(grid.axes[i].stride_bytes)};
    }
    return axes;
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const RunExtent extent_;
  const uint32_t row_bytes_;
  const SmallReciprocal rows_per_byte_;
  std::byte* const output_;
  std::byte* const stage_;
};

}  // namespace lutd::detail
