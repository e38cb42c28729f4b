// Interpolation, one tile at a time.
//
// As in a gather, the block stages the tile's points and each thread builds whole vectors of
// output.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/interp/stencil.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/staged_input.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/detail/table/numbers.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

template <class Block>
class StagedInterp {
 public:
  LUTD_DEVICE StagedInterp(const Block& block, const TableDescriptor& descriptor,
                           const Lookup& lookup, const TileRun& run, Stage stage)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        grid_(*descriptor.grid),
        extent_(lookup, run),
        coordinates_(stage.Fetch(block, lookup, extent_, lookup.interp.rank)) {}

  LUTD_DEVICE TileOutcome Run(const TableRef<Block>& table) const {
    AwaitFetch(block_);
    const bool in_float =
        descriptor_.element.fits_float() && lookup_.interp.result_type.fits_float();
    in_float ? Interpolate<float>(table) : Interpolate<double>(table);
    return {extent_.lookups()};
  }

 private:
  template <class Real>
  LUTD_DEVICE void Interpolate(const TableRef<Block>& table) const {
    const InterpArgs& args = lookup_.interp;
    const NumberType& element = descriptor_.element;
    const NumberType& result = args.result_type;
    const Real scale = args.scale_result ? static_cast<Real>(result.largest()) : 1;

    LUTD_NO_UNROLL
    for (uint32_t at = block_.thread() * kVectorBytes; at < extent_.size_bytes;
         at += Block::kThreads * kVectorBytes) {
      Vector vector{};
      Stencil<Real> stencil(args.method);
      uint32_t stencil_point = UINT32_MAX;
      LUTD_NO_UNROLL
      for (uint32_t i = 0; i < kVectorBytes && at + i < extent_.size_bytes;
           i += result.size_bytes) {
        const uint32_t byte = extent_.skip_bytes + at + i;
        const uint32_t point = lookup_.tiling.rows_per_byte.Times(byte);
        const uint32_t channel =
            (byte - point * lookup_.tiling.row_bytes) >> stdx::countr_zero(result.size_bytes);
        if (point != stencil_point || grid_.per_channel) stencil = StencilAt<Real>(point, channel);
        stencil_point = point;

        const Real value = stencil.Apply([&](uint64_t offset) {
          const std::byte* const entry =
              table.Find(offset + uint64_t{channel} * element.size_bytes);
          return Decode<Real>(element, LoadBits(entry, element.size_bytes));
        });
        const uint64_t bits = Encode(result, value * scale) << i % 8 * 8;
        vector.low |= i < 8 ? bits : 0;
        vector.high |= i < 8 ? 0 : bits;
      }
      StoreAs(lookup_.output + extent_.offset + at, vector);
    }
  }

  template <class Real>
  LUTD_DEVICE Stencil<Real> StencilAt(uint32_t point, uint32_t channel) const {
    const uint32_t first_axis = grid_.per_channel ? channel : 0;
    const uint32_t rank = grid_.per_channel ? 1 : lookup_.interp.rank;
    Stencil<Real> stencil(lookup_.interp.method);
    bool is_nan = false;
    LUTD_NO_UNROLL
    for (uint32_t i = first_axis; i < first_axis + rank; ++i) {
      const AxisRef& axis = grid_.axes[i];
      const double x =
          Decode<double>(lookup_.input_type, coordinates_[point * lookup_.interp.rank + i]) *
          lookup_.interp.point_scale;
      const AxisPosition position = grid_.Locate(axis, x);
      stencil.AddAxis(axis.stride_bytes, position.index, position.fraction);
      is_nan |= std::isnan(x);
    }
    stencil.Finish(is_nan);
    return stencil;
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const GridRef& grid_;
  const RunExtent extent_;
  const StagedNumbers coordinates_;
};

}  // namespace lutd::detail
