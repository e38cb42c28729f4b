#include "kernels/resolve/resolve.h"

#include <algorithm>
#include <span>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "kernels/resolve/coordinates.h"
#include "lutd/detail/grid/interp_choices.h"
#include "lutd/limits.h"

namespace lutd::resolve {
namespace {

using detail::AbsentRow;
using detail::FindArgs;
using detail::Operation;
using detail::SkipsNegative;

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

absl::StatusOr<Resolved> ResolveAs(const FindRequest& find, const TensorSpec& /*table*/,
                                   const Schema& schema, const Grid& /*grid*/) {
  if (!schema.has_keys()) return Invalid("it has no keys to find; put it with some");
  Resolved resolved = Begin(Operation::kFind, {find.presence ? DType::kBool : DType::kInt32},
                            find.keys, find.keys.spec.shape, {});
  resolved.lookup.find = FindArgs::For(resolved.lookup.input_type, detail::kLeftOutRow);
  resolved.lookup.find.gives_presence = find.presence;
  resolved.part = Part::kIndex;
  return resolved;
}

absl::StatusOr<Resolved> ResolveAs(const GatherRequest& gather, const TensorSpec& table,
                                   const Schema& schema, const Grid& /*grid*/) {
  Resolved resolved = Begin(Operation::kGather, table, gather.indices, gather.indices.spec.shape,
                            std::span(table.shape).subspan(1));
  resolved.lookup.gather = {gather.mode};
  if (!schema.has_keys()) return resolved;

  if (gather.mode == GatherMode::kWrap || gather.mode == GatherMode::kClip) {
    return Invalid(
        "it has keys, which cannot be wrapped or clipped; fill gives zeros for absent ones");
  }
  const int32_t absent =
      AbsentRow(table.shape[0], schema.has_default, gather.mode == GatherMode::kFill);
  resolved.find = FindArgs::For(resolved.lookup.input_type, absent);
  // No number is out of range then, and a local lookup that cannot fail need not wait.
  if (schema.has_default) resolved.lookup.gather = {GatherMode::kFill};
  return resolved;
}

absl::StatusOr<Resolved> ResolveAs(const PoolRequest& pool, const TensorSpec& table,
                                   const Schema& schema, const Grid& grid) {
  if (detail::IsFloat8(table.dtype) && table.row_bytes() != 0) {
    const TensorSpec floats{DType::kFloat32, table.shape};
    LUTD_RETURN_IF_ERROR(
        CheckLimit("the size of a row as floats", floats.row_bytes(), kMaxRowBytes));
    LUTD_ASSIGN_OR_RETURN(Resolved resolved, ResolveAs(pool, floats, schema, grid));
    resolved.part = Part::kDecodedRows;
    return resolved;
  }
  if (!IsReal(table.dtype) || table.row_bytes() == 0) {
    return Invalid("pool needs rows of one or more floats, and the table is ", ToString(table));
  }
  if (pool.skip_absent && !schema.has_keys()) {
    return Invalid("skip_absent is for keys, and it has none");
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
      .skip_negative =
          SkipsNegative(resolved.lookup.input_type, pool.skip_negative, pool.skip_absent)};
  if (schema.has_keys()) {
    const int32_t absent = AbsentRow(table.shape[0], schema.has_default, pool.skip_absent);
    resolved.find = FindArgs::For(resolved.lookup.input_type, absent, pool.skip_negative);
  }
  return resolved;
}

DType DefaultResultType(DType table) {
  if (IsReal(table)) return table;
  return NumberType::Of(table).fits_float() ? DType::kFloat32 : DType::kFloat64;
}

// All but `result_bytes`, with the defaults filled in.
absl::StatusOr<detail::InterpArgs> OptionsOf(const InterpRequest& interp, DType table,
                                             const Grid& grid) {
  const detail::InterpChoices choices{.grid = grid,
                                      .table = table,
                                      .points = interp.points.spec.dtype,
                                      .result = interp.dtype.value_or(DefaultResultType(table)),
                                      .method = interp.method,
                                      .scale_points = interp.scale_points,
                                      .scale_result = interp.scale_result,
                                      .outside = interp.outside};
  if (const detail::Flaw flaw = choices.flaw()) return Invalid(*flaw);
  detail::InterpArgs args = choices.Args();
  LUTD_ASSIGN_OR_RETURN(args.shifts, MatchCoordinates(interp.coordinates, grid));
  return args;
}

absl::StatusOr<Resolved> ResolveAs(const InterpRequest& interp, const TensorSpec& table,
                                   const Schema& schema, const Grid& grid) {
  if (schema != Schema{})
    return Invalid("interp cannot have a table that has keys or is quantised");
  LUTD_RETURN_IF_ERROR(CheckNumeric("a table", table.dtype));
  const uint32_t rank = detail::RankOf(grid);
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
  LUTD_ASSIGN_OR_RETURN(lookup.interp, OptionsOf(interp, table.dtype, grid));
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
                                 const Schema& schema, const Grid& grid) {
  const auto resolve_in = [&](const TensorSpec& rows) {
    return std::visit([&](const auto& any) { return ResolveAs(any, rows, schema, grid); }, lookup);
  };
  if (schema.quantization == Quantization::kNone) return resolve_in(table);
  LUTD_ASSIGN_OR_RETURN(Resolved resolved, resolve_in(DecodedSpec(table, schema)));
  if (resolved.part == Part::kRows) resolved.part = Part::kDecodedRows;
  return resolved;
}

}  // namespace lutd::resolve
