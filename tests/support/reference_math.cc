#include "tests/support/reference_math.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/numbers.h"

namespace lutd::test {
namespace {

using Values = std::vector<long double>;

template <class T>
long double Read(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

long double Largest(DType integer) {
  return std::ldexp(1.0L,
                    8 * static_cast<int>(SizeOf(integer)) - (IsSignedInteger(integer) ? 1 : 0)) -
         1;
}

long double Saturate(DType integer, long double value) {
  return std::clamp(value, IsSignedInteger(integer) ? -Largest(integer) - 1 : 0, Largest(integer));
}

long double HalfUnit(DType dtype, long double value) {
  if (IsInteger(dtype)) return 0.5;
  if (dtype == DType::kFloat16) return std::max(std::fabs(value) * 0x1p-11, 0x1p-25L);
  if (dtype == DType::kBfloat16) return std::fabs(value) * 0x1p-8;
  return std::fabs(value) * (dtype == DType::kFloat32 ? 0x1p-24 : 0x1p-53);
}

Values Positions(const std::variant<Range, Knots>& given, uint64_t length) {
  if (const auto* knots = std::get_if<Knots>(&given)) return {knots->begin(), knots->end()};
  const auto [first, last] = std::get<Range>(given);
  Values positions(length, first);
  for (uint64_t i = 1; i < length; ++i) {
    positions[i] += (static_cast<long double>(last) - first) * i / (length - 1);
  }
  return positions;
}

struct Cell {
  uint64_t low;
  uint64_t high;
  long double fraction;
};

Cell FindCell(const Values& positions, long double x) {
  if (positions.size() == 1) return {0, 0, 0};
  x = std::clamp(x, positions.front(), positions.back());
  const uint64_t high =
      std::upper_bound(positions.begin() + 1, positions.end() - 1, x) - positions.begin();
  return {high - 1, high, (x - positions[high - 1]) / (positions[high] - positions[high - 1])};
}

// The weight of the corner whose bit i says which end of cells[i].
long double Weight(const std::vector<Cell>& cells, uint32_t corner, InterpMethod method) {
  long double product = 1;
  long double least_far = 1;
  long double most_near = 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    long double fraction = cells[i].fraction;
    if (method == InterpMethod::kNearest) fraction = fraction > 0.5 ? 1 : 0;
    const bool far = (corner >> i & 1) != 0;
    product *= far ? fraction : 1 - fraction;
    if (far) least_far = std::min(least_far, fraction);
    if (!far) most_near = std::max(most_near, fraction);
  }
  return method == InterpMethod::kTetrahedral ? std::max(least_far - most_near, 0.0L) : product;
}

}  // namespace

Values ValuesOf(const TensorView& tensor) {
  const DType dtype = tensor.spec.dtype;
  Values values(tensor.spec.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    const std::byte* const bytes = &tensor.bytes[i * SizeOf(dtype)];
    if (IsInteger(dtype)) {
      uint64_t bits = 0;
      std::memcpy(&bits, bytes, SizeOf(dtype));
      values[i] = bits > Largest(dtype) ? bits - 2 * (Largest(dtype) + 1) : bits;
    } else if (IsNarrowFloat(dtype)) {
      values[i] = Widen(dtype, bytes);
    } else {
      values[i] = dtype == DType::kFloat32 ? Read<float>(bytes) : Read<double>(bytes);
    }
  }
  return values;
}

Tensor TensorOf(TensorSpec spec, const std::vector<double>& values) {
  const DType dtype = spec.dtype;
  Tensor tensor{std::move(spec), std::vector<std::byte>(values.size() * SizeOf(dtype))};
  for (size_t i = 0; i < values.size(); ++i) {
    auto bits = std::bit_cast<uint64_t>(values[i]);
    if (IsInteger(dtype)) bits = static_cast<int64_t>(Saturate(dtype, values[i]));
    if (IsNarrowFloat(dtype)) bits = Narrow(dtype, values[i]);
    if (dtype == DType::kFloat32) bits = std::bit_cast<uint32_t>(static_cast<float>(values[i]));
    std::memcpy(&tensor.bytes[i * SizeOf(dtype)], &bits, SizeOf(dtype));
  }
  return tensor;
}

Tensor RandomNumbers(Random& random, TensorSpec spec, double low, double high) {
  std::vector<double> values(spec.elements());
  for (double& value : values) value = random.Between(low, high);
  return TensorOf(std::move(spec), values);
}

std::vector<Approximate> ReferencePool(const Tensor& table, const PoolRequest& pool) {
  const Values entries = ValuesOf(table.view());
  const Values indices = ValuesOf(pool.indices);
  const Values weights = pool.weights ? ValuesOf(*pool.weights) : Values(indices.size(), 1);
  Values starts = pool.offsets ? ValuesOf(*pool.offsets) : Values(pool.indices.spec.shape[0]);
  for (size_t bag = 0; !pool.offsets && bag < starts.size(); ++bag) {
    starts[bag] = bag * pool.indices.spec.shape[1];
  }
  starts.push_back(indices.size());
  const uint64_t width = table.spec.row_bytes() / table.spec.element_bytes();
  const long double unit = table.spec.dtype == DType::kFloat64 ? 0x1p-53 : 0x1p-24;

  std::vector<Approximate> results;
  for (uint64_t at = 0; at < (starts.size() - 1) * width; ++at) {
    Values terms;
    for (auto i = static_cast<uint64_t>(starts[at / width]); i < starts[at / width + 1]; ++i) {
      if (indices[i] < 0) continue;
      terms.push_back(weights[i] * entries[static_cast<uint64_t>(indices[i]) * width + at % width]);
    }
    if (terms.empty() || pool.reduce == Reduce::kMax) {
      results.push_back({terms.empty() ? 0 : std::ranges::max(terms), 0});
      continue;
    }
    Approximate sum{0, 0};
    for (long double term : terms) {
      if (pool.reduce == Reduce::kMean) term /= terms.size();
      sum = {sum.value + term, sum.slack + (terms.size() + 2) * unit * std::fabs(term)};
    }
    results.push_back(sum);
  }
  return results;
}

std::vector<Approximate> ReferenceInterp(const Tensor& table, Grid grid,
                                         const InterpRequest& interp, DType result) {
  const Shape& shape = table.spec.shape;
  if (grid.axes.empty()) grid.axes = {{Range{0, static_cast<double>(shape[0] - 1)}}};
  const size_t rank = grid.axes.size();
  std::vector<Values> positions;
  positions.reserve(rank);
  for (size_t i = 0; i < rank; ++i) {
    positions.push_back(Positions(grid.axes[i].positions, shape[grid.per_channel ? 0 : i]));
  }
  const auto cell_on = [&](size_t axis, long double x) {
    if (interp.scale_points == true) x /= Largest(interp.points.spec.dtype);
    if (const std::optional<Shaper>& shaper = grid.axes[axis].shaper) {
      const Cell cell = FindCell(Positions(shaper->domain, shaper->values.size()), x);
      x = (1 - cell.fraction) * shaper->values[cell.low] +
          cell.fraction * shaper->values[cell.high];
    }
    return FindCell(positions[axis], x);
  };
  const Values entries = ValuesOf(table.view());
  const Values points = ValuesOf(interp.points);
  const uint64_t channels = TensorSpec{
      .shape = {shape.begin() + (grid.per_channel ? 1 : std::ssize(grid.axes)),
                shape.end()}}.elements();
  const auto narrow = [](DType dtype) { return SizeOf(dtype) <= 2 || dtype == DType::kFloat32; };
  const long double tolerance = narrow(table.spec.dtype) && narrow(result) ? 1e-6 : 1e-9;
  const long double scale = interp.scale_result == true ? Largest(result) : 1;

  std::vector<Approximate> results;
  for (uint64_t at = 0; at < points.size() / rank * channels; ++at) {
    std::vector<Cell> cells;
    for (size_t axis = 0; axis < rank; ++axis) {
      if (grid.per_channel && axis != at % channels) continue;
      cells.push_back(cell_on(axis, points[at / channels * rank + axis]));
    }
    Approximate sum{0, 0};
    for (uint32_t corner = 0; corner < 1U << cells.size(); ++corner) {
      uint64_t entry = 0;
      for (size_t i = 0; i < cells.size(); ++i) {
        entry = entry * shape[i] + ((corner >> i & 1) != 0 ? cells[i].high : cells[i].low);
      }
      const long double value = scale * entries[entry * channels + at % channels];
      sum = {sum.value + Weight(cells, corner, interp.method) * value,
             std::max(sum.slack, tolerance * std::fabs(value))};
    }
    results.push_back(sum);
  }
  return results;
}

testing::AssertionResult Close(const Tensor& actual, const std::vector<Approximate>& expected) {
  const DType dtype = actual.spec.dtype;
  const Values values = ValuesOf(actual.view());
  if (values.size() != expected.size()) {
    return testing::AssertionFailure() << ToString(actual.spec) << " for " << expected.size();
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const long double want =
        IsInteger(dtype) ? Saturate(dtype, expected[i].value) : expected[i].value;
    const long double allowed =
        expected[i].slack + HalfUnit(dtype, std::fabs(want) + expected[i].slack);
    if (std::fabs(values[i] - want) <= allowed) continue;
    return testing::AssertionFailure() << "element " << i << " of " << ToString(actual.spec)
                                       << " is " << values[i] << ", not " << want;
  }
  return testing::AssertionSuccess();
}

}  // namespace lutd::test
