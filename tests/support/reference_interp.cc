#include "tests/support/reference_interp.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/assertions.h"
#include "tests/support/reference_math.h"

namespace lutd::test {
namespace {

// The entries of an axis, or the values of a shaper, from the lowest position to the highest.
struct Positions {
  long double operator[](uint64_t i) const {
    if (const auto* knots = std::get_if<Knots>(&given)) return OnScale((*knots)[EntryOf(i)]);
    const long double first = OnScale(ends().first);
    return i == 0 ? first : first + (OnScale(ends().last) - first) * i / (length - 1);
  }

  long double OnScale(long double x) const { return is_log ? std::log(std::max(x, 0.0L)) : x; }
  uint64_t EntryOf(uint64_t i) const { return ends() == ends_as_given() ? i : length - 1 - i; }

  Range ends_as_given() const {
    const auto* const knots = std::get_if<Knots>(&given);
    return knots != nullptr ? Range{knots->front(), knots->back()} : std::get<Range>(given);
  }
  Range ends() const {
    const auto [first, last] = ends_as_given();
    return {std::min(first, last), std::max(first, last)};
  }

  // Where an end is a matter of a few roundings, the tests say themselves what is inside.
  bool Excludes(long double x, DType dtype) const {
    const auto [first, last] = ends();
    if (IsReal(dtype) && (x == Rounded(dtype, first) || x == Rounded(dtype, last))) return false;
    return x < first - 1e-15L || x > last + 1e-15L;
  }

  std::variant<Range, Knots> given;
  uint64_t length;
  bool is_log = false;
};

struct Cell {
  uint64_t low;
  uint64_t high;
  long double fraction;
};

// `rounding` is how far, relative to its size, `x` may be from a knot that it stands for.
Cell FindCell(const Positions& positions, long double x, long double rounding, bool extrapolates) {
  if (positions.length == 1) return {0, 0, 0};
  const long double error = positions.is_log ? rounding : rounding * std::fabs(x);
  x = positions.OnScale(x);
  uint64_t low = 0;
  for (uint64_t high = positions.length - 1; high - low > 1;) {
    const uint64_t middle = std::midpoint(low, high);
    (positions[middle] <= x ? low : high) = middle;
  }
  const long double near = positions[low];
  const long double far = positions[low + 1];
  if (!extrapolates) {
    x = std::clamp(x, near, far);
    const long double knot = x - near < far - x ? near : far;
    if (std::fabs(x - knot) < std::min(error, (far - near) / 4)) x = knot;
  }
  return {positions.EntryOf(low), positions.EntryOf(low + 1), (x - near) / (far - near)};
}

// Of each corner, whose bit i says which end of cells[i].
std::vector<long double> CornerWeights(std::vector<Cell> cells, InterpMethod method) {
  std::vector<long double> weights(1U << cells.size());
  if (method == InterpMethod::kTetrahedral) {
    std::vector<size_t> axes(cells.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, std::greater{}, [&](size_t axis) { return cells[axis].fraction; });
    uint32_t corner = 0;
    weights[corner] = 1;
    for (const size_t axis : axes) {
      weights[corner] -= cells[axis].fraction;
      corner |= 1U << axis;
      weights[corner] = cells[axis].fraction;
    }
    return weights;
  }
  for (Cell& cell : cells) {
    if (method == InterpMethod::kNearest) cell.fraction = cell.fraction > 0.5 ? 1 : 0;
  }
  for (uint32_t corner = 0; corner < weights.size(); ++corner) {
    weights[corner] = 1;
    for (size_t i = 0; i < cells.size(); ++i) {
      weights[corner] *= (corner >> i & 1) != 0 ? cells[i].fraction : 1 - cells[i].fraction;
    }
  }
  return weights;
}

class ReferenceInterp {
 public:
  ReferenceInterp(const Tensor& table, const Grid& grid, const InterpRequest& interp)
      : table_(table.view()),
        grid_(grid),
        interp_(interp),
        outside_(interp.outside.value_or(grid.outside)) {
    const Shape& shape = table.spec.shape;
    bool is_unit = !grid.axes.empty();
    if (grid.axes.empty()) grid_.axes = {{Range{0, static_cast<double>(shape[0] - 1)}}};
    for (const Axis& axis : grid_.axes) {
      axes_.push_back({axis.positions, shape[grid.per_channel ? 0 : axes_.size()], axis.log});
      is_unit &= (axis.shaper ? axis.shaper->domain : axes_.back().ends()) == Range{0, 1};
    }
    const auto grid_axes = grid.per_channel ? 1 : std::ssize(axes_);
    channels_ = TensorSpec{.shape = {shape.begin() + grid_axes, shape.end()}}.elements();

    const auto fits_float = [](DType type) { return SizeOf(type) <= 2 || type == DType::kFloat32; };
    const DType entries = table.spec.dtype;
    const DType widened = fits_float(entries) ? DType::kFloat32 : DType::kFloat64;
    result_ = interp.dtype.value_or(IsReal(entries) ? entries : widened);
    tolerance_ = fits_float(entries) && fits_float(result_) ? 1e-6 : 1e-9;
    if (outside_ == Outside::kExtrapolate) tolerance_ = 1e-9;

    const DType points = interp.points.spec.dtype;
    const bool are_pixels = is_unit && (points == DType::kUint8 || points == DType::kUint16);
    const bool scales = IsInteger(points) && interp.scale_points.value_or(are_pixels);
    if (scales) divisor_ = Largest(points);
    if (interp.scale_result.value_or(scales && IsReal(entries) && (is_unit || grid.color)) &&
        IsInteger(result_)) {
      factor_ = Largest(result_);
    }
  }

  testing::AssertionResult Explains(const absl::StatusOr<Tensor>& actual) {
    if (outside_ == Outside::kNan && IsInteger(result_)) {
      return Fails(actual, kInvalidArgument, "cannot hold");
    }
    const DType points = interp_.points.spec.dtype;
    std::vector<Approximate> values;
    for (uint64_t point = 0; point < interp_.points.spec.elements() / axes_.size(); ++point) {
      for (uint64_t channel = 0; channel < channels_; ++channel) {
        Approximate value = At(point, channel, points == DType::kFloat32 ? 0x1p-24 : 0x1p-50);
        if (!std::isfinite(value.value) && IsReal(points) && SizeOf(points) == 2) {
          value = At(point, channel, points == DType::kFloat16 ? 0x1p-11 : 0x1p-8);
        }
        if (is_outside_ && outside_ == Outside::kRaise) {
          return Fails(actual, kOutOfRange, "at position " + std::to_string(point) + " ");
        }
        values.push_back(value);
      }
    }
    if (!actual.ok()) return testing::AssertionFailure() << actual.status();
    if (actual->spec.dtype != result_) return testing::AssertionFailure() << ToString(actual->spec);
    return Close(*actual, values);
  }

 private:
  Cell CellOn(size_t axis, long double x, long double rounding) {
    DType dtype = interp_.points.spec.dtype;
    const auto find = [&](const Positions& positions) {
      const bool is_outside = positions.Excludes(x, dtype);
      is_outside_ |= is_outside;
      return FindCell(positions, x, rounding, is_outside && outside_ == Outside::kExtrapolate);
    };
    if (const std::optional<Shaper>& shaper = grid_.axes[axis].shaper) {
      const auto [low, high, fraction] = find({shaper->domain, shaper->values.size()});
      x = (1 - fraction) * shaper->values[low] + fraction * shaper->values[high];
      dtype = DType::kFloat32;
    }
    is_nan_ |= axes_[axis].is_log && x <= 0 && outside_ == Outside::kExtrapolate;
    return find(axes_[axis]);
  }

  // Also sets `is_outside_`.
  Approximate At(uint64_t point, uint64_t channel, long double rounding) {
    is_outside_ = is_nan_ = false;
    std::vector<Cell> cells;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (grid_.per_channel && axis != channel) continue;
      const long double x = ValueAt(interp_.points, point * axes_.size() + axis) / divisor_;
      is_nan_ |= std::isnan(x) || (std::isinf(x) && outside_ == Outside::kExtrapolate);
      cells.push_back(CellOn(axis, x, rounding));
    }
    if (is_nan_ || (is_outside_ && outside_ == Outside::kNan)) return {NAN, 0};

    const std::vector<long double> weights = CornerWeights(cells, interp_.method);
    long double sum = 0;
    long double largest = 0;
    long double total_weight = 0;
    for (uint32_t corner = 0; corner < weights.size(); ++corner) {
      uint64_t entry = 0;
      for (size_t i = 0; i < cells.size(); ++i) {
        entry =
            entry * table_.spec.shape[i] + ((corner >> i & 1) != 0 ? cells[i].high : cells[i].low);
      }
      const long double value = factor_ * ValueAt(table_, entry * channels_ + channel);
      if (weights[corner] != 0) sum += weights[corner] * value;
      if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
      total_weight += std::fabs(weights[corner]);
    }
    return {sum, tolerance_ * largest * total_weight};
  }

  const TensorView table_;
  Grid grid_;
  const InterpRequest& interp_;
  const Outside outside_;
  std::vector<Positions> axes_;
  uint64_t channels_;
  DType result_;
  long double tolerance_;
  long double divisor_ = 1;  // Of the points.
  long double factor_ = 1;   // Of the result.
  bool is_outside_ = false;
  bool is_nan_ = false;
};

}  // namespace

testing::AssertionResult IsInterpOf(const absl::StatusOr<Tensor>& actual, const Tensor& table,
                                    const Grid& grid, const InterpRequest& interp) {
  return ReferenceInterp(table, grid, interp).Explains(actual)
         << "; table " << ToString(table.spec) << ", points " << ToString(interp.points.spec)
         << ", method " << static_cast<int>(interp.method) << ", outside "
         << NameOf(interp.outside.value_or(grid.outside));
}

Axis RandomAxis(Random& random, uint64_t length) {
  const bool is_log = random.OneIn(4);
  const bool falls = random.OneIn(3);
  const double low = random.Between(is_log ? 0.01 : -5, 5);
  const double high = random.Between(90, 110);
  Axis axis{.positions = falls ? Range{high, low} : Range{low, high}, .log = is_log};
  if (random.OneIn(2)) {
    Knots knots(length, low);
    for (uint64_t i = 1; i < length; ++i) {
      knots[i] = knots[i - 1] + random.Between(10, 200) / static_cast<double>(length);
    }
    if (falls) std::ranges::reverse(knots);
    axis.positions = knots;
  }
  if (random.OneIn(3)) axis.shaper = Shaper{{-3, 99}, {120, 70, random.Between(0, 70), -9}};
  return axis;
}

DType AnyNumberType(Random& random) {
  return random.OneIn(2) ? random.Pick(kRealTypes) : random.Pick(kIndexTypes);
}

}  // namespace lutd::test
