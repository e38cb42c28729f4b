// Interpolation in floats on an evenly spaced grid, from device memory to device memory.
//
// A lane makes the stencil of one point. The warp then passes stencils round, so that neighbouring
// lanes take neighbouring channels, and both the table's reads and the stores coalesce.
//
// All that is rare shows as a NaN: a point outside the grid, and a corner of weight 0 whose entry
// is not finite. So the loop tests only for that, and a warp that finds one does its pass again
// with care.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/interp/even_axis.h"
#include "lutd/detail/interp/stencil.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

template <class Block, class FirstBad>
class StreamedInterp {
 public:
  LUTD_DEVICE StreamedInterp(const Block& block, const TableDescriptor& descriptor,
                             const Lookup& lookup, const TileRun& run, std::byte* stage,
                             FirstBad& first_bad)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        extent_(lookup, run),
        row_bytes_(lookup.tiling.row_bytes),
        rows_per_byte_(row_bytes_),
        output_(lookup.output + extent_.offset),
        stage_(stage),
        first_bad_(first_bad) {}

  LUTD_DEVICE uint32_t lookups() const { return extent_.lookups(); }

  LUTD_DEVICE void Run(const TableRef<Block>& table, bool is_whole) const {
    const bool is_local = is_whole && table.span() == 1 && row_bytes_ <= kVectorBytes;
    if (is_local) {
      RunOn(table.share());
    } else if (lookup_.tiling.is_smooth && lookup_.interp.rank == 3 && row_bytes_ <= kVectorBytes) {
      const MasterRef master{descriptor_.master};
      lookup_.interp.method == InterpMethod::kLinear
          ? Interpolate<InterpMethod::kLinear, 3, /*kMostPoints=*/1>(master)
          : Interpolate<InterpMethod::kTetrahedral, 3>(master);
    } else {
      RunOn(table);
    }
  }

  // The same for a kernel that knows all this. Only a TableRef takes rows of over a vector.
  template <InterpMethod kMethod, uint32_t kRank, uint32_t kMostPoints = 8, class Table>
  LUTD_DEVICE void Interpolate(Table table) const {
    constexpr bool kIsLocal = !std::is_same_v<Table, TableRef<Block>>;
    // A thread's points in one pass: fewer with a TableRef, whose addresses take more registers.
    constexpr uint32_t kPoints = std::min((kIsLocal ? 16U : 8U) >> kRank, kMostPoints);
    constexpr uint32_t kStep = kPoints * Block::kThreads;
    // With one point, too few reads would be in flight, so it takes several channels at once.
    constexpr uint32_t kMostLines = kMethod == InterpMethod::kLinear ? 2 : 3;
    constexpr uint32_t kLines = kPoints > 1 ? 1 : kMostLines;
    constexpr uint32_t kPointBytes = kRank * sizeof(float);
    const std::byte* const input = OpaqueGlobal(lookup_.input + extent_.first_item * kPointBytes);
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
    auto points = fetch(first);  // Before the axes, so that a run waits only once to start.

    std::array<EvenAxis, kRank> axes;
    uint32_t origin_bytes = 0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kRank; ++i) {
      axes[i] = EvenAxis::Of(descriptor_.grid->axes[i], lookup_.interp.outside);
      origin_bytes += descriptor_.grid->axes[i].origin_bytes;
    }
    // Whether a cell's corners lie side by side in twos, so that one load takes both. Corners that
    // are loaded apart mostly share a line, which is one read of L2 but two of a peer.
    const bool has_pairs =
        kMethod == InterpMethod::kLinear && axes.back().stride_bytes == sizeof(float);
    if constexpr (!kIsLocal) table.LimitPeers(has_pairs ? table.span() / 2 : 1);

    LUTD_NO_UNROLL
    for (; first < extent_.items; first += kStep) {
      std::array<PointStencil, kPoints> stencils{};
      LUTD_UNROLL
      for (uint32_t i = 0; i < kPoints; ++i) {
        stencils[i] = PointStencil(kMethod);
        stencils[i].AddOrigin(origin_bytes);
        bool is_inside = true;
        LUTD_UNROLL
        for (uint32_t axis = 0; axis < kRank; ++axis) {
          stencils[i].AddAxis(axes[axis].stride_bytes, axes[axis].Locate(points[i][axis]));
          is_inside &= axes[axis].Includes(points[i][axis]);
        }
        stencils[i].Finish(/*gives_nan=*/!is_inside);
      }
      points = fetch(first + kStep);
      // With all of L1, the loads in flight hide DRAM's latency by themselves.
      if constexpr (!std::is_same_v<Table, MasterRef>) {
        const uint32_t ahead = first + 2 * kStep;
        Prefetch(input, ahead * kPointBytes,
                 std::min(ahead + kPoints * Block::kLanes, extent_.items) * kPointBytes,
                 block_.lane(), Block::kLanes);
      }
      float total = 0;
      if (kIsLocal || !has_pairs) {
        total = WriteRows<kRank, Sum::kFast, kLines>(table, stencils, first);
      } else if constexpr (!kIsLocal) {
        const auto values = ValuesOf(stencils, [&](const auto& stencil) {
          return stencil.ApplyToPairs([&](uint32_t offset) { return LoadPair(table, offset); });
        });
        total = WriteColumn(values, (first + block_.lane()) * sizeof(float));
      }
      if (block_.AnyLane(std::isnan(total))) {
        if (lookup_.interp.outside == Outside::kRaise) ReportOutside(axes, fetch(first), first);
        WriteRows<kRank, Sum::kCareful, 1>(table, stencils, first);
      }
    }
  }

 private:
  using PointStencil = Stencil<float, kMaxFastAxes, uint32_t>;
  using Colour = std::array<float, 3>;

  // See Stencil::ApplyUnrolled and Stencil::Apply.
  enum class Sum : uint8_t { kFast, kCareful };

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

  // Reports the first of the thread's points in one pass that is outside, if any is.
  template <size_t kRank, size_t kPoints>
  LUTD_DEVICE void ReportOutside(const std::array<EvenAxis, kRank>& axes,
                                 const std::array<std::array<float, kRank>, kPoints>& points,
                                 uint32_t first) const {
    uint32_t found = UINT32_MAX;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) {
      LUTD_UNROLL
      for (uint32_t axis = 0; axis < kRank; ++axis) {
        if (!axes[axis].Excludes(points[i][axis])) continue;
        found = std::min(found, first + i * Block::kLanes + block_.lane());
      }
    }
    if (found < extent_.items) NoteBad(first_bad_, extent_.first_item + found);
  }

  // For the warp's points from `first` on. Stencil i of lane n is that of point i * kLanes + n.
  // Like WriteColumn, it returns the total of the thread's values, which is NaN if any is.
  template <uint32_t kRank, Sum kSum, uint32_t kLines, size_t kPoints>
  LUTD_DEVICE float WriteRows(const TableRef<Block>& table,
                              const std::array<PointStencil, kPoints>& stencils,
                              uint32_t first) const {
    uint32_t at = block_.lane() * sizeof(float);
    const float total =
        kLines > 1 ? WriteLines<kRank, kSum, kLines>(table, stencils, first, at) : 0;
    return total + WriteLines<kRank, kSum, 1>(table, stencils, first, at);
  }

  // A *line* has a value for each lane, and this lane's is at byte `at` of the warp's rows. It
  // writes `kLines` lines at a time, for as long as there are so many.
  template <uint32_t kRank, Sum kSum, uint32_t kLines, size_t kPoints>
  LUTD_DEVICE float WriteLines(const TableRef<Block>& table,
                               const std::array<PointStencil, kPoints>& stencils, uint32_t first,
                               uint32_t& at) const {
    constexpr uint32_t kLineBytes = Block::kLanes * sizeof(float);
    float total = 0;
    LUTD_NO_UNROLL
    for (; at + (kLines - 1) * kLineBytes < Block::kLanes * row_bytes_; at += kLines * kLineBytes) {
      std::array<std::array<float, kPoints>, kLines> values;
      LUTD_UNROLL
      for (uint32_t line = 0; line < kLines; ++line) {
        const uint32_t lane = rows_per_byte_.Times(at + line * kLineBytes);
        const uint32_t column = at + line * kLineBytes - lane * row_bytes_;
        std::array<PointStencil, kPoints> mine = stencils;
        if (kLines > 1 || row_bytes_ != sizeof(float)) {
          LUTD_UNROLL
          for (PointStencil& stencil : mine) stencil = stencil.OfLane<kRank>(block_, lane);
        }
        values[line] = ValuesOf(
            mine, [&](const auto& stencil) { return ValueAt<kSum>(table, stencil, column); });
      }
      LUTD_UNROLL
      for (uint32_t line = 0; line < kLines; ++line) {
        total += WriteColumn(values[line], first * row_bytes_ + at + line * kLineBytes);
      }
    }
    return total;
  }

  // Narrow rows in this SM or its L1 gain nothing from the shuffles. Each lane makes its own
  // point's row, and the rows pass through the stage, since stores of parts of lines are slow in
  // L2.
  template <uint32_t kRank, Sum kSum, uint32_t /*kLines*/, class Table, size_t kPoints>
    requires(!std::is_same_v<Table, TableRef<Block>>)
  LUTD_DEVICE float WriteRows(Table table, const std::array<PointStencil, kPoints>& stencils,
                              uint32_t first) const {
    if constexpr (kRank == 3 && kSum == Sum::kFast) {
      if (row_bytes_ == sizeof(Colour)) return WriteColours(table, stencils, first);
    }
    if (row_bytes_ == sizeof(float)) {
      return WriteColumn(
          ValuesOf(stencils, [&](const auto& stencil) { return ValueAt<kSum>(table, stencil, 0); }),
          (first + block_.lane()) * sizeof(float));
    }
    return WriteThroughStage<kPoints>(first, [&](uint32_t i, std::byte* row, float& total) {
      LUTD_NO_UNROLL
      for (uint32_t column = 0; column < row_bytes_; column += sizeof(float)) {
        const float value = ValueAt<kSum>(table, stencils[i], column);
        total += value;
        StoreAs(row + column, value);
      }
    });
  }

  // The same for three channels, whose reads share their addresses. Through L1, those of all the
  // points are in flight at once. In shared memory that is slower.
  template <class Table, size_t kPoints>
  LUTD_DEVICE float WriteColours(Table table, const std::array<PointStencil, kPoints>& stencils,
                                 uint32_t first) const {
    constexpr bool kReadsAhead = std::is_same_v<Table, MasterRef>;
    std::array<Colour, kPoints> colours;
    if constexpr (kReadsAhead) {
      LUTD_UNROLL
      for (uint32_t i = 0; i < kPoints; ++i) colours[i] = ColourAt(table, stencils[i]);
    }
    return WriteThroughStage<kPoints>(first, [&](uint32_t i, std::byte* row, float& total) {
      const Colour colour = kReadsAhead ? colours[i] : ColourAt(table, stencils[i]);
      StoreAs(row, colour);
      total += colour[0] + colour[1] + colour[2];
    });
  }

  template <class Table>
  static LUTD_DEVICE Colour ColourAt(Table table, const PointStencil& stencil) {
    Colour colour;
    LUTD_UNROLL
    for (uint32_t i = 0; i < colour.size(); ++i) {
      colour[i] = stencil.ApplyUnrolled([&](uint32_t offset) {
        return Table{table.bytes + offset}.template Load<float>(i * sizeof(float));
      });
    }
    return colour;
  }

  // `make_row` puts the row of the lane's point number i at an address, and adds to the total.
  template <size_t kPoints>
  LUTD_DEVICE float WriteThroughStage(uint32_t first, const auto& make_row) const {
    using Word = Pack<float, std::min(Block::kLanes, 4U)>;  // Divides the warp's rows.
    static_assert(Block::kThreads * kVectorBytes <= kStageBytes);
    std::byte* const rows = stage_ + block_.warp() * Block::kLanes * kVectorBytes;
    float total = 0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) {
      block_.SyncWarp();
      make_row(i, rows + block_.lane() * row_bytes_, total);
      block_.SyncWarp();
      const uint32_t start = (first + i * Block::kLanes) * row_bytes_;
      const uint32_t end = std::min(start + Block::kLanes * row_bytes_, extent_.size_bytes);
      LUTD_UNROLL
      for (uint32_t part = 0; part < kVectorBytes / sizeof(Word); ++part) {
        const uint32_t at = (part * Block::kLanes + block_.lane()) * sizeof(Word);
        if (start + at < end) StoreOnce(output_ + (start + at), LoadAs<Word>(rows + at));
      }
    }
    return total;
  }

  template <Sum kSum>
  static LUTD_DEVICE float ValueAt(const auto& table, const PointStencil& stencil,
                                   uint32_t column) {
    const auto part = table.From(column);
    const auto entry = [&](uint32_t offset) { return part.template Load<float>(offset); };
    return kSum == Sum::kFast ? stencil.ApplyUnrolled(entry) : stencil.Apply(entry);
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

  template <size_t kPoints>
  static LUTD_DEVICE std::array<float, kPoints> ValuesOf(
      const std::array<PointStencil, kPoints>& stencils, const auto& value_of) {
    std::array<float, kPoints> values;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) values[i] = value_of(stencils[i]);
    return values;
  }

  // The first value goes to byte `at` of the run's output.
  template <size_t kPoints>
  LUTD_DEVICE float WriteColumn(const std::array<float, kPoints>& values, uint32_t at) const {
    float total = 0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoints; ++i) {
      const uint32_t to = at + i * Block::kLanes * row_bytes_;
      if (to < extent_.size_bytes) StoreOnce(output_ + to, values[i]);
      total += values[i];
    }
    return total;
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const RunExtent extent_;
  const uint32_t row_bytes_;
  const SmallReciprocal rows_per_byte_;
  std::byte* const output_;
  std::byte* const stage_;
  FirstBad& first_bad_;
};

}  // namespace lutd::detail
