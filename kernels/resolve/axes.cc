#include "kernels/resolve/axes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "common/errors.h"
#include "common/numbers.h"
#include "lutd/detail/table/numbers.h"

namespace lutd::resolve {
namespace {

double LargerEnd(const Range& range) {
  return std::max(std::fabs(range.first), std::fabs(range.last));
}

// Leaves `x` alone if it is beyond the dtype's range.
double RoundedTo(DType dtype, double x) {
  const NumberType type = NumberType::Of(dtype);
  const auto rounded = detail::Decode<double>(type, detail::Encode(type, x));
  return std::isfinite(rounded) ? rounded : x;
}

Range RisingEndsOf(const Axis& axis) {
  const auto [first, last] = EndsOf(axis);
  return Falls(axis) ? Range{last, first} : Range{first, last};
}

// A coordinate that was meant for an end may miss it by an error of arithmetic, and then by the
// rounding to its dtype. On a linear axis the first is in proportion to the larger end, as
// 0.3 - 3 * 0.1 shows. Over many decades that could be whole cells, so the gap to the next knot
// limits it.
detail::Extent Widened(const Range& ends, double first_gap, double last_gap, double log_error) {
  detail::Extent extent{};
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64}) {
    const double share = (dtype == DType::kFloat64 ? 4 * DBL_EPSILON : FLT_EPSILON) + log_error;
    const double first_error = share * (log_error != 0 ? ends.first : LargerEnd(ends));
    const double last_error = share * LargerEnd(ends);
    const double low = std::max(ends.first - std::min(first_error, first_gap / 1024), -DBL_MAX);
    const double high = std::min(ends.last + std::min(last_error, last_gap / 1024), DBL_MAX);
    extent.bounds[detail::Extent::IndexOf(dtype)] = {std::min(low, RoundedTo(dtype, low)),
                                                     std::max(high, RoundedTo(dtype, high))};
  }
  return extent;
}

}  // namespace

Axis RowNumbers(const TensorSpec& table) {
  return {Range{0, static_cast<double>(table.shape[0]) - 1}};
}

std::string LabelOf(const Grid& grid, size_t axis) {
  const std::string& name = grid.axes[axis].name;
  return "axis " + (name.empty() ? std::to_string(axis) : Quote(name));
}

Range EndsOf(const Axis& axis) {
  const auto* const knots = std::get_if<Knots>(&axis.positions);
  return knots != nullptr ? Range{knots->front(), knots->back()} : std::get<Range>(axis.positions);
}

bool Falls(const Axis& axis) { return EndsOf(axis).first > EndsOf(axis).last; }

Axis Straightened(const Axis& axis) {
  const auto scale = [&](double x) { return axis.log ? std::log(x) : x; };
  if (std::holds_alternative<Range>(axis.positions)) {
    const auto [low, high] = RisingEndsOf(axis);
    return {Range{scale(low), scale(high)}};
  }
  Knots knots = std::get<Knots>(axis.positions);
  if (Falls(axis)) std::ranges::reverse(knots);
  std::ranges::transform(knots, knots.begin(), scale);
  return {std::move(knots)};
}

bool SpansZeroToOne(const Grid& grid) {
  return !grid.axes.empty() && std::ranges::all_of(grid.axes, [](const Axis& axis) {
    return (axis.shaper ? axis.shaper->domain : RisingEndsOf(axis)) == Range{0, 1};
  });
}

double LogErrorOf(const Axis& axis) {
  if (!axis.log) return 0;
  const auto [first, last] = EndsOf(axis);
  return 4 * detail::kArithmeticRounding * (1 + LargerEnd({std::log(first), std::log(last)}));
}

detail::EvenSpacing SpacingOf(const Range& range, uint64_t length) {
  if (length <= 1) return {range.first, 0, 0, length};
  const auto cells = static_cast<double>(length - 1);
  const double step = (range.last - range.first) / cells;
  const double max_rate = detail::kMaxSlack / LargerEnd(range);
  const double float_rate = std::min(detail::RoundingOf(DType::kFloat32) / step, max_rate);
  return {
      .first = range.first,
      .step = step,
      .per_step = 1 / step,
      .length = length,
      .max_slack_rate = max_rate,
      .float_slack_rate = static_cast<float>(std::clamp<double>(float_rate, FLT_TRUE_MIN, FLT_MAX)),
      .least_slack = static_cast<float>(2 * detail::kArithmeticRounding * cells)};
}

detail::Extent ExtentOf(const Axis& axis, uint64_t length) {
  const Range ends = RisingEndsOf(axis);
  double first_gap = length > 1 ? SpacingOf(ends, length).step : HUGE_VAL;
  double last_gap = first_gap;
  if (const auto* knots = std::get_if<Knots>(&axis.positions); knots != nullptr && length > 1) {
    first_gap = std::fabs((*knots)[1] - knots->front());
    last_gap = std::fabs(knots->back() - (*knots)[length - 2]);
    if (Falls(axis)) std::swap(first_gap, last_gap);
  }
  return Widened(ends, first_gap, last_gap, LogErrorOf(axis));
}

}  // namespace lutd::resolve
