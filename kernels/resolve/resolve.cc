#include "kernels/resolve/resolve.h"

#include <algorithm>
#include <span>
#include <string>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "kernels/resolve/axes.h"
#include "kernels/resolve/coordinates.h"
#include "lutd/limits.h"

namespace lutd::resolve {
namespace {

using detail::Operation;

// The result has a row of the shape `row` for each element of the shape `items`.
Resolved Begin(Operation operation, const TensorSpec& table, const TensorView& input,
               std::span<const uint64_t> items, std::span<const uint64_t> row) {
  Resolved resolved{{}, {table.dtype, {}, table.record}};
  Shape& shape = resolved.result.shape;
  shape.reserve(items.size() + row.size());
  shape.assign(items.begin(), items.end());
  resolved.lookup.count = std::min<uint64_t>(resolved.result.elements(), UINT32_MAX);
  shape.insert(shape.end(), row.begin(), row.end());
  resolved.lookup.operation = operation;
  resolved.lookup.input_type = NumberType::Of(input.spec.dtype);
  return resolved;
}

absl::StatusOr<Resolved> ResolveAs(const GatherRequest& gather, const TensorSpec& table,
                                   const Grid& /*grid*/) {
  Resolved resolved = Begin(Operation::kGather, table, gather.indices, gather.indices.spec.shape,
                            std::span(table.shape).subspan(1));
  resolved.lookup.gather = {gather.mode};
  return resolved;
}

absl::StatusOr<Resolved> ResolveAs(const PoolRequest& pool, const TensorSpec& table,
                                   const Grid& /*grid*/) {
  if (!IsReal(table.dtype) || table.row_bytes() == 0) {
    return Invalid("pool needs rows of one or more floats of 16 to 64 bits, and the table is ",
                   ToString(table));
  }
  const uint64_t bags = BagCount(pool);
  Resolved resolved =
      Begin(Operation::kPool, table, pool.indices, {&bags, 1}, std::span(table.shape).subspan(1));
  resolved.lookup.pool = {
      .starts = nullptr,
      .weights = nullptr,
      .bag_length = static_cast<uint32_t>(pool.offsets ? 0 : pool.indices.spec.shape[1]),
      .weight_type = NumberType::Of(pool.weights ? pool.weights->spec.dtype : table.dtype),
      .reduce = pool.reduce,
      .skip_negative = pool.skip_negative};
  return resolved;
}

DType DefaultResultType(DType table) {
  if (IsReal(table)) return table;
  return NumberType::Of(table).fits_float() ? DType::kFloat32 : DType::kFloat64;
}

bool IsPixel(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kUint16; }

// Whether integer points are divided by their type's largest value, as pixels are.
absl::StatusOr<bool> ScalesPoints(const InterpRequest& interp, const Grid& grid) {
  const DType dtype = interp.points.spec.dtype;
  if (!IsInteger(dtype)) return false;
  if (interp.scale_points) return *interp.scale_points;
  if (SpansZeroToOne(grid)) return IsPixel(dtype);
  if (!grid.color) return false;
  return Invalid("the grid takes colours but does not span 0 to 1, so ", std::string(NameOf(dtype)),
                 " points could mean two things: set scale_points to ", "divide them by ",
                 NumberType::Of(dtype).largest(), ", or no_scale_points to take them as they are");
}

// Whether an integer result is multiplied by its type's largest value. A table of integers holds
// pixels' values already.
bool ScalesResult(const InterpRequest& interp, DType table, const Grid& grid, bool scales_points) {
  return interp.scale_result.value_or(scales_points && IsReal(table) &&
                                      (grid.color || SpansZeroToOne(grid)));
}

// Wide integers on a grid of colours, such as [255, 128, 0] in int64, may be pixels of any depth.
// Clamping them to 1 would leave a picture with eight colours.
Outside OutsideOf(const InterpRequest& interp, const Grid& grid) {
  const DType dtype = interp.points.spec.dtype;
  const bool may_be_pixels =
      grid.color && IsInteger(dtype) && !IsPixel(dtype) && !interp.scale_points;
  return interp.outside.value_or(may_be_pixels ? Outside::kRaise : grid.outside);
}

// All but `result_bytes`, with the defaults filled in.
absl::StatusOr<detail::InterpArgs> OptionsOf(const InterpRequest& interp, DType table,
                                             const Grid& grid, uint8_t rank) {
  const DType result = interp.dtype.value_or(DefaultResultType(table));
  const Outside outside = OutsideOf(interp, grid);
  if (outside == Outside::kNan && IsInteger(result)) {
    return Invalid("outside is nan, which a result of ", std::string(NameOf(result)),
                   " cannot hold: set dtype to a float, or outside to raise, clamp or extrapolate");
  }
  LUTD_ASSIGN_OR_RETURN(const bool scales_points, ScalesPoints(interp, grid));
  const uint64_t divisor = scales_points ? NumberType::Of(interp.points.spec.dtype).largest() : 1;
  const bool is_linear =
      interp.method == InterpMethod::kTetrahedral && (rank == 1 || grid.per_channel);
  LUTD_ASSIGN_OR_RETURN(const Shifts shifts, MatchCoordinates(interp.coordinates, grid));
  return detail::InterpArgs{
      .point_scale = 1 / static_cast<double>(divisor),
      .result_bytes = 0,
      .rank = rank,
      .result_type = NumberType::Of(result),
      .method = is_linear ? InterpMethod::kLinear : interp.method,
      .scale_result = IsInteger(result) && ScalesResult(interp, table, grid, scales_points),
      .outside = outside,
      .shifts = shifts};
}

absl::StatusOr<Resolved> ResolveAs(const InterpRequest& interp, const TensorSpec& table,
                                   const Grid& grid) {
  LUTD_RETURN_IF_ERROR(CheckNumeric("a table", table.dtype));
  const uint32_t rank = std::max<size_t>(grid.axes.size(), 1);
  std::span<const uint64_t> points = interp.points.spec.shape;
  if (rank > 1) {
    if (points.empty() || points.back() != rank) {
      return Invalid("the grid has ", rank, " axes, so the points' last axis must have length ",
                     rank, ", but they are ", ToString(interp.points.spec));
    }
    points = points.first(points.size() - 1);
  }
  // A single curve takes bare points too, so its one channel is no axis of the result.
  size_t grid_axes = rank;
  if (grid.per_channel) grid_axes = rank == 1 ? 2 : 1;
  const std::span<const uint64_t> row = std::span(table.shape).subspan(grid_axes);

  Resolved resolved = Begin(Operation::kInterp, table, interp.points, points, row);
  detail::Lookup& lookup = resolved.lookup;
  LUTD_ASSIGN_OR_RETURN(lookup.interp, OptionsOf(interp, table.dtype, grid, rank));
  resolved.result.dtype = lookup.interp.result_type.dtype;
  const uint64_t channels = TensorSpec{.shape = {row.begin(), row.end()}}.elements();
  const uint64_t row_bytes = channels * SizeOf(resolved.result.dtype);
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of one point's result", row_bytes, kMaxRowBytes));
  if (channels == 0) lookup.count = 0;
  if (lookup.count == 0) return resolved;
  if (table.shape[0] == 0) return Invalid("the table has no rows to interpolate between");

  lookup.interp.result_bytes = static_cast<uint32_t>(row_bytes);
  return resolved;
}

}  // namespace

absl::StatusOr<Resolved> Resolve(const LookupRequest& lookup, const TensorSpec& table,
                                 const Grid& grid) {
  return std::visit([&](const auto& any) { return ResolveAs(any, table, grid); }, lookup);
}

}  // namespace lutd::resolve
