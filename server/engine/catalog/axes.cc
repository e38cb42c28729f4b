#include "server/engine/catalog/axes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "common/numbers.h"

namespace lutd::engine {
namespace {

double LargerEnd(const Range& range) {
  return std::max(std::fabs(range.first), std::fabs(range.last));
}

// Leaves `x` alone if it is beyond the dtype's range.
double RoundedTo(DType dtype, double x) {
  const NumberType type = NumberType::Of(dtype);
  const auto rounded = resident::Decode<double>(type, resident::Encode(type, x));
  return std::isfinite(rounded) ? rounded : x;
}

// A coordinate that was meant for an end may miss it by an error of arithmetic, and then by the
// rounding to its dtype. The first is in proportion to the larger end, as 0.3 - 3 * 0.1 shows. On
// an axis of many decades that could be whole cells, so the gap to the next knot limits it.
resident::Extent Widened(const Range& ends, double first_gap, double last_gap) {
  resident::Extent extent{};
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64}) {
    const double error =
        LargerEnd(ends) * (dtype == DType::kFloat64 ? 4 * DBL_EPSILON : FLT_EPSILON);
    const double low = std::max(ends.first - std::min(error, first_gap / 1024), -DBL_MAX);
    const double high = std::min(ends.last + std::min(error, last_gap / 1024), DBL_MAX);
    extent.bounds[resident::Extent::IndexOf(dtype)] = {std::min(low, RoundedTo(dtype, low)),
                                                       std::max(high, RoundedTo(dtype, high))};
  }
  return extent;
}

}  // namespace

Axis RowNumbers(const TensorSpec& table) {
  return {Range{0, static_cast<double>(table.shape[0]) - 1}};
}

Range EndsOf(const Axis& axis) {
  const auto* const knots = std::get_if<Knots>(&axis.positions);
  return knots != nullptr ? Range{knots->front(), knots->back()} : std::get<Range>(axis.positions);
}

bool SpansZeroToOne(const Grid& grid) {
  return !grid.axes.empty() && std::ranges::all_of(grid.axes, [](const Axis& axis) {
    return (axis.shaper ? axis.shaper->domain : EndsOf(axis)) == Range{0, 1};
  });
}

resident::EvenSpacing SpacingOf(const Range& range, uint64_t length) {
  if (length <= 1) return {range.first, 0, 0, length};
  const auto cells = static_cast<double>(length - 1);
  const double step = (range.last - range.first) / cells;
  const double max_rate = resident::kMaxSlack / LargerEnd(range);
  const double float_rate = std::min(resident::RoundingOf(DType::kFloat32) / step, max_rate);
  return {
      .first = range.first,
      .step = step,
      .per_step = 1 / step,
      .length = length,
      .max_slack_rate = max_rate,
      .float_slack_rate = static_cast<float>(std::clamp<double>(float_rate, FLT_TRUE_MIN, FLT_MAX)),
      .least_slack = static_cast<float>(2 * resident::kArithmeticRounding * cells)};
}

resident::Extent ExtentOf(const Range& range, uint64_t length) {
  const double gap = length > 1 ? SpacingOf(range, length).step : HUGE_VAL;
  return Widened(range, gap, gap);
}

resident::Extent ExtentOf(const Axis& axis, uint64_t length) {
  const auto* const knots = std::get_if<Knots>(&axis.positions);
  if (knots == nullptr || length == 1) return ExtentOf(EndsOf(axis), length);
  return Widened(EndsOf(axis), (*knots)[1] - knots->front(), knots->back() - (*knots)[length - 2]);
}

}  // namespace lutd::engine
