// Any interpolation, one tile at a time.
//
// As in a gather, the block stages the tile's points and each thread builds whole vectors of
// output, unless the tile is small. See InterpUnitBytes. With NoStage it is direct instead: it
// reads each coordinate where it lies, and stores each value by itself.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/interp/point_locator.h"
#include "lutd/detail/interp/stencil.h"
#include "lutd/detail/lookup/direct_input.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/staged_input.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/detail/table/numbers.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

template <class Block, class Input>
class GeneralInterp {
 public:
  LUTD_DEVICE GeneralInterp(const Block& block, const TableDescriptor& descriptor,
                            const Lookup& lookup, const TileRun& run, Input input)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        grid_(*descriptor.grid),
        extent_(lookup, run),
        coordinates_(input.Fetch(block, lookup, extent_, lookup.interp.rank)) {}

  LUTD_DEVICE TileOutcome Run(const TableRef<Block>& table) const {
    if constexpr (kIsStaged) AwaitFetch(block_);
    // Far from the grid, weights are large and cancel, which would leave a float few digits.
    const bool in_float =
        descriptor_.element.fits_float() && lookup_.interp.result_type.fits_float() &&
        lookup_.interp.outside != Outside::kExtrapolate && lookup_.interp.rank <= kMaxFastAxes;
    uint32_t first_outside = kNoPoint;
    in_float ? Interpolate<float>(table, first_outside) : Interpolate<double>(table, first_outside);
    const bool raises = first_outside != kNoPoint && lookup_.interp.outside == Outside::kRaise;
    return {extent_.lookups(), raises ? extent_.first_item + first_outside : kNoBadIndex};
  }

 private:
  static constexpr bool kIsStaged = std::is_same_v<Input, Stage>;
  static constexpr uint32_t kNoPoint = UINT32_MAX;

  template <class Real>
  using StencilOf = Stencil<Real, std::is_same_v<Real, float> ? kMaxFastAxes : kMaxGridAxes>;

  template <class Real>
  LUTD_DEVICE void Interpolate(const TableRef<Block>& table, uint32_t& first_outside) const {
    const InterpArgs& args = lookup_.interp;
    const NumberType& element = descriptor_.element;
    const NumberType& result = args.result_type;
    const Real scale = args.scale_result ? static_cast<Real>(result.largest()) : 1;
    // So many 16-bit floats are the rounding of some knot, that moving them all there would make
    // steps of a fine curve. Such a point moves only if its value is otherwise not finite.
    const bool is_coarse = IsReal(lookup_.input_type.dtype) && lookup_.input_type.size_bytes == 2;
    const uint32_t unit = InterpUnitBytes(extent_.size_bytes, result.size_bytes);

    LUTD_NO_UNROLL
    for (uint32_t at = block_.thread() * unit; at < extent_.size_bytes;
         at += Block::kThreads * unit) {
      Vector vector{};  // NOLINT(misc-const-correctness): only the staged form fills it.
      StencilOf<Real> stencil(args.method);
      uint32_t stencil_point = kNoPoint;
      LUTD_NO_UNROLL
      for (uint32_t i = 0; i < unit && at + i < extent_.size_bytes; i += result.size_bytes) {
        const uint32_t byte = extent_.skip_bytes + at + i;
        const uint32_t point = lookup_.tiling.rows_per_byte.Times(byte);
        const uint32_t channel =
            (byte - point * lookup_.tiling.row_bytes) >> stdx::countr_zero(result.size_bytes);
        Real value = 0;
        LUTD_NO_UNROLL
        for (bool snaps = !is_coarse;; snaps = true) {
          const bool is_retry = snaps && is_coarse;
          if (point != stencil_point || grid_.per_channel || is_retry) {
            stencil = StencilAt<Real>(point, channel, snaps, first_outside);
          }
          stencil_point = is_retry ? kNoPoint : point;
          value = stencil.Apply([&](uint64_t offset) {
            const std::byte* const entry =
                table.Find(offset + uint64_t{channel} * element.size_bytes);
            return Decode<Real>(element, LoadBits(entry, element.size_bytes));
          });
          if (snaps || std::isfinite(value)) break;
        }
        if constexpr (kIsStaged) {
          const uint64_t bits = Encode(result, value * scale) << i % 8 * 8;
          vector.low |= i < 8 ? bits : 0;
          vector.high |= i < 8 ? 0 : bits;
        } else {
          Store(at + i, {Encode(result, value * scale), 0}, result.size_bytes);
        }
      }
      if constexpr (kIsStaged) Store(at, vector, unit);
    }
  }

  // Writes the start of the vector to byte `at` of the tile.
  LUTD_DEVICE void Store(uint32_t at, const Vector& vector, uint32_t size_bytes) const {
    std::byte* const to = lookup_.output + extent_.offset + at;
    if (size_bytes == kVectorBytes) {
      StoreAs(to, vector);
    } else {
      WithUnsigned(size_bytes, [&]<class Bits>(Bits /*type*/) { StoreAs<Bits>(to, vector.low); });
    }
  }

  // If it `snaps`, a coordinate that is a knot rounded to the points' dtype is on that knot.
  template <class Real>
  LUTD_DEVICE StencilOf<Real> StencilAt(uint32_t point, uint32_t channel, bool snaps,
                                        uint32_t& first_outside) const {
    const InterpArgs& args = lookup_.interp;
    const NumberType& type = lookup_.input_type;
    const uint32_t first_axis = grid_.per_channel ? channel : 0;
    const uint32_t rank = grid_.per_channel ? 1 : args.rank;
    PointLocator locator(grid_, args.outside, type.dtype, snaps ? RoundingOf(type.dtype) : 0);
    StencilOf<Real> stencil(args.method);
    LUTD_NO_UNROLL
    for (uint32_t i = first_axis; i < first_axis + rank; ++i) {
      const AxisRef& axis = grid_.axes[i];
      const uint64_t bits = coordinates_[point * args.rank + args.CoordinateOf(i)];
      const double x = Decode<double>(type, bits) * args.point_scale;
      stencil.AddOrigin(axis.origin_bytes);
      stencil.AddAxis(axis.stride_bytes, locator.Locate(axis, x));
    }
    stencil.Finish(locator.gives_nan());
    if (locator.is_outside()) first_outside = std::min(first_outside, point);
    return stencil;
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const GridRef& grid_;
  const RunExtent extent_;
  const std::conditional_t<kIsStaged, StagedNumbers, DirectNumbers> coordinates_;
};

}  // namespace lutd::detail
