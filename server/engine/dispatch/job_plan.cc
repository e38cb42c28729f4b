#include "server/engine/dispatch/job_plan.h"

#include <algorithm>
#include <span>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"
#include "lutd/detail/gather/routed_gather.h"
#include "lutd/detail/gather/streamed_gather.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/lookup/tile.h"
#include "lutd/detail/pool/staged_pool.h"
#include "lutd/detail/pool/streamed_pool.h"
#include "lutd/limits.h"

namespace lutd::engine {
namespace {

// A pool with more indices than this may have a tile that takes long.
constexpr uint64_t kLongPoolIndices = 1 << 16;

// With fewer staged tiles than this, every block has one at most, and staging is as fast.
constexpr uint32_t kFewTiles = 256;

// A row of the shape `row` for each element of `items`.
JobPlan Begin(detail::Operation operation, const Version& version, const TensorView& input,
              std::span<const uint64_t> items, std::span<const uint64_t> row) {
  JobPlan plan{.task = {}, .result = {version.spec().dtype, {}, version.spec().record}};
  Shape& shape = plan.result.shape;
  shape.reserve(items.size() + row.size());
  shape.assign(items.begin(), items.end());
  detail::Job& job = plan.task.job;
  job.count = std::min<uint64_t>(plan.result.elements(), UINT32_MAX);
  shape.insert(shape.end(), row.begin(), row.end());
  job.operation = operation;
  job.table = version.handle();
  job.input_type = NumberType::Of(input.spec.dtype);
  return plan;
}

absl::StatusOr<JobPlan> PlanFor(const GatherRequest& gather, const Version& version) {
  JobPlan plan = Begin(detail::Operation::kGather, version, gather.indices,
                       gather.indices.spec.shape, std::span(version.spec().shape).subspan(1));
  detail::Job& job = plan.task.job;
  job.gather.tiling = detail::CutIntoTiles(job, job.input_type.size_bytes, job.table.row_bytes);
  job.gather.mode = gather.mode;
  plan.read_bytes = uint64_t{job.count} * job.table.row_bytes;
  return plan;
}

absl::StatusOr<JobPlan> PlanFor(const PoolRequest& pool, const Version& version) {
  const TensorSpec& table = version.spec();
  if (!IsReal(table.dtype) || table.row_bytes() == 0) {
    return Invalid("pool needs rows of one or more floats of 16 to 64 bits, and the table is ",
                   ToString(table));
  }
  const uint64_t bags = BagCount(pool);
  const uint64_t indices = pool.indices.spec.elements();
  JobPlan plan = Begin(detail::Operation::kPool, version, pool.indices, {&bags, 1},
                       std::span(table.shape).subspan(1));
  detail::Job& job = plan.task.job;
  job.pool.bag_length = pool.offsets ? 0 : pool.indices.spec.shape[1];
  job.pool.weight_type = NumberType::Of(pool.weights ? pool.weights->spec.dtype : table.dtype);
  job.pool.reduce = pool.reduce;
  job.pool.skip_negative = pool.skip_negative;
  detail::CutIntoBags(job, indices);
  plan.task.has_long_tiles = indices > kLongPoolIndices;
  plan.read_bytes = indices * job.table.row_bytes;
  return plan;
}

DType DefaultResultType(DType table) {
  if (IsReal(table)) return table;
  return NumberType::Of(table).fits_float() ? DType::kFloat32 : DType::kFloat64;
}

uint64_t EntriesPerPoint(InterpMethod method, uint64_t axes) {
  if (method == InterpMethod::kNearest) return 1;
  return method == InterpMethod::kLinear ? uint64_t{1} << axes : axes + 1;
}

absl::StatusOr<JobPlan> PlanFor(const InterpRequest& interp, const Version& version) {
  const TensorSpec& table = version.spec();
  const Grid& grid = version.grid();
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

  JobPlan plan = Begin(detail::Operation::kInterp, version, interp.points, points, row);
  plan.result.dtype = interp.dtype.value_or(DefaultResultType(table.dtype));
  const uint64_t channels = TensorSpec{.shape = {row.begin(), row.end()}}.elements();
  const uint64_t row_bytes = channels * SizeOf(plan.result.dtype);
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of one point's result", row_bytes, kMaxRowBytes));
  detail::Job& job = plan.task.job;
  if (job.count == 0 || channels == 0) return plan;
  if (table.shape[0] == 0) return Invalid("the table has no rows to interpolate between");

  const bool scale_points = interp.scale_points && IsInteger(job.input_type.dtype);
  job.interp = {.tiling = detail::CutIntoTiles(job, rank * job.input_type.size_bytes, row_bytes),
                .point_scale = scale_points ? 1 / static_cast<double>(job.input_type.largest()) : 1,
                .rank = static_cast<uint8_t>(rank),
                .result_type = NumberType::Of(plan.result.dtype),
                .method = interp.method,
                .scale_result = interp.scale_result && IsInteger(plan.result.dtype)};
  plan.read_bytes = job.count * channels * table.element_bytes() *
                    EntriesPerPoint(interp.method, grid.per_channel ? 1 : rank);
  return plan;
}

uint64_t LongestBag(const PoolRequest& pool) {
  if (!pool.offsets) return pool.indices.spec.shape[1];
  uint64_t longest = 0;
  for (uint64_t bag = 0; bag < BagCount(pool); ++bag) {
    longest = std::max(longest, BagStart(pool, bag + 1) - BagStart(pool, bag));
  }
  return longest;
}

// Each of these cuts the job anew for the streamed road, if that can take it.

bool TryStream(const GatherRequest& /*gather*/, const Version& /*version*/, Task& task) {
  detail::Job& job = task.job;
  if (!detail::CanStreamGather(job.table)) return false;
  job.gather.tiling = detail::CutIntoBatches(job);
  task.may_route = detail::CanRoute(job.table.row_bytes);
  return true;
}

bool TryStream(const PoolRequest& pool, const Version& /*version*/, Task& task) {
  if (!detail::CanStreamPool(task.job, LongestBag(pool))) return false;
  detail::CutIntoStreamedBags(task.job, pool.indices.spec.elements());
  return true;
}

bool TryStream(const InterpRequest& /*interp*/, const Version& version, Task& task) {
  const auto is_even = [](const Axis& axis) {
    return std::holds_alternative<Range>(axis.positions) && !axis.shaper;
  };
  const Grid& grid = version.grid();
  if (grid.per_channel || !std::ranges::all_of(grid.axes, is_even) ||
      !detail::CanStreamInterp(task.job)) {
    return false;
  }
  task.job.interp.tiling = detail::CutIntoPoints(task.job);
  return true;
}

}  // namespace

absl::StatusOr<JobPlan> PlanJob(const LookupRequest& lookup, const Version& version, Memory memory,
                                const backend::Device& device) {
  absl::StatusOr<JobPlan> plan =
      std::visit([&](const auto& any) { return PlanFor(any, version); }, lookup);
  if (!plan.ok() || (memory != Memory::kDevice && !device.is_host_memory_near)) return plan;

  Task& task = plan->task;
  if (task.job.tiles > kFewTiles && detail::CanStream(task.job.table) &&
      std::visit([&](const auto& any) { return TryStream(any, version, task); }, lookup)) {
    task.job.road = detail::Road::kStreamed;
    task.has_long_tiles = true;
    task.may_route &= memory == Memory::kDevice;  // CPU threads would only wait for each other.
  }
  return plan;
}

}  // namespace lutd::engine
