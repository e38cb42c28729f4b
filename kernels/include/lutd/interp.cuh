// A whole interpolation in one call, from device memory to device memory.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <vector>

#include "lutd/detail/calls/flaws.h"
#include "lutd/detail/grid/interp_choices.h"
#include "lutd/detail/grid/outside.h"
#include "lutd/detail/grid/wording.h"
#include "lutd/detail/launch/checked.cuh"
#include "lutd/detail/launch/interp_launch.cuh"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/table/number_row.cuh"
#include "lutd/device_grid.cuh"
#include "lutd/device_table.h"
#include "lutd/limits.h"
#include "lutd/stream_options.h"

namespace lutd {

// The last four have the meanings and the defaults of an InterpRequest's.
struct InterpOptions {
  cudaStream_t stream = nullptr;
  OnError on_error = OnError::kRaise;  // Counts only with Outside::kRaise. No other mode waits.
  InterpMethod method = InterpMethod::kLinear;
  std::optional<Outside> outside = std::nullopt;
  std::optional<bool> scale_points = std::nullopt;
  std::optional<bool> scale_result = std::nullopt;
};

namespace detail {

template <class Point, class Result, class Row>
Flaw InterpFlaw(const DeviceTable<Row>& table, const DeviceGrid<Row>& grid) {
  if (table.size() != grid.rows() || grid.rows() == 0) {
    return Text("the table has ", table.size(), " rows, but the grid's shape has ", grid.rows());
  }
  if (kNumbersIn<Point> != 1 && kNumbersIn<Point> != grid.rank()) {
    return Text("the grid has ", grid.rank(), " axes, but the points have ", kNumbersIn<Point>,
                " coordinates");
  }
  if (kNumbersIn<Result> != 1 && kNumbersIn<Result> != grid.channels()) {
    return Text("a point gives ", grid.channels(), " numbers, but the results have ",
                kNumbersIn<Result>);
  }
  return LimitFlaw("the size of one point's result", grid.channels() * sizeof(NumberOf<Result>),
                   kMaxRowBytes);
}

// Waits for the stream.
template <class Number>
std::vector<Coordinate> DownloadPoint(const Number* from, size_t rank, cudaStream_t stream) {
  std::vector<Coordinate> point(rank);
  for (Coordinate& coordinate : point) {
    const Number number = Download(from++, stream);
    std::memcpy(&coordinate.bits, &number, sizeof number);
    coordinate.value = static_cast<double>(number);
  }
  return point;
}

}  // namespace detail

// Interpolates the table at `count` points, as the daemon's interp does. Each point has
// `grid.rank()` numbers of `points`, and gives `grid.channels()` numbers of `out`. Either may point
// to numbers of any type, or to a std::array or a vector such as float3 for each point.
//
// With Outside::kRaise and OnError::kRaise it waits for the stream, and throws std::out_of_range
// for the first point outside. `out` must not overlap the others.
template <class Row, detail::NumberRow Point, detail::NumberRow Result>
void Interp(const DeviceTable<Row>& table, const DeviceGrid<Row>& grid, const Point* points,
            size_t count, Result* out, const InterpOptions& options = {}) {
  using detail::GridAccess;
  using detail::NumberOf;
  using detail::NumberTypeOf;
  const detail::InterpChoices choices{.grid = GridAccess::GridOf(grid),
                                      .table = NumberTypeOf<NumberOf<Row>>().dtype,
                                      .points = NumberTypeOf<NumberOf<Point>>().dtype,
                                      .result = NumberTypeOf<NumberOf<Result>>().dtype,
                                      .method = options.method,
                                      .scale_points = options.scale_points,
                                      .scale_result = options.scale_result,
                                      .outside = options.outside};
  for (const detail::Flaw& flaw :
       {detail::InterpFlaw<Point, Result>(table, grid), choices.flaw()}) {
    detail::ThrowIfFlawed(flaw);
  }
  if (count == 0) return;
  if (points == nullptr || out == nullptr) {
    throw std::invalid_argument("lutd: a pointer of the interp is null");
  }

  detail::LocalWork work{};
  work.table = GridAccess::Describe(table, grid);
  detail::Lookup& lookup = work.lookup;
  lookup.operation = detail::Operation::kInterp;
  lookup.input_type = NumberTypeOf<NumberOf<Point>>();
  lookup.interp = choices.Args();
  lookup.interp.result_bytes = grid.channels() * sizeof(NumberOf<Result>);
  const auto start = [&](detail::WordOrAssertion first_bad) {
    work.first_bad = first_bad;
    detail::StartInterp(work, options.stream);
  };
  const size_t per_launch = detail::MaxLookupsPerLaunch(lookup.interp.result_bytes);
  for (size_t first = 0; first < count; first += per_launch) {
    const auto* const input =
        reinterpret_cast<const NumberOf<Point>*>(points) + first * grid.rank();
    lookup.input = reinterpret_cast<const std::byte*>(input);
    lookup.output = reinterpret_cast<std::byte*>(out) + first * lookup.interp.result_bytes;
    lookup.count = std::min(count - first, per_launch);
    const uint64_t bad =
        detail::RunChecked(work.may_fail(), {options.stream, options.on_error}, start);
    if (bad == detail::kNoBadIndex) continue;
    const auto point =
        detail::DownloadPoint(input + bad * grid.rank(), grid.rank(), options.stream);
    throw std::out_of_range("lutd: " + detail::OutsideTheGrid(point, first + bad, lookup,
                                                              GridAccess::ShapeOf(grid),
                                                              choices.grid, detail::InQuotes));
  }
}

}  // namespace lutd
