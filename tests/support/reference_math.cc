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

long double Saturate(DType integer, long double value) {
  if (std::isnan(value)) return 0;
  return std::clamp(value, IsSignedInteger(integer) ? -Largest(integer) - 1 : 0, Largest(integer));
}

long double HalfUnit(DType dtype, long double value) {
  if (IsInteger(dtype)) return 0.5;
  if (dtype == DType::kFloat16) return std::max(std::fabs(value) * 0x1p-11, 0x1p-25L);
  if (dtype == DType::kBfloat16) return std::fabs(value) * 0x1p-8;
  return std::fabs(value) * (dtype == DType::kFloat32 ? 0x1p-24 : 0x1p-53);
}

std::vector<int64_t> IntegersOf(const TensorView& tensor) {
  const Values values = ValuesOf(tensor);
  return {values.begin(), values.end()};
}

}  // namespace

long double Largest(DType integer) {
  return UINT64_MAX >> (64 - 8 * SizeOf(integer) + (IsSignedInteger(integer) ? 1 : 0));
}

long double ValueAt(const TensorView& tensor, uint64_t i) {
  const DType dtype = tensor.spec.dtype;
  const std::byte* const bytes = &tensor.bytes[i * SizeOf(dtype)];
  if (IsNarrowFloat(dtype)) return Widen(dtype, bytes);
  if (IsReal(dtype)) return dtype == DType::kFloat32 ? Read<float>(bytes) : Read<double>(bytes);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, SizeOf(dtype));
  return bits > Largest(dtype) ? bits - 2 * (Largest(dtype) + 1) : bits;
}

Values ValuesOf(const TensorView& tensor) {
  Values values(tensor.spec.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = ValueAt(tensor, i);
  return values;
}

long double Rounded(DType dtype, double value) {
  return ValueAt(TensorOf({dtype, {}}, {value}).view(), 0);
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
  const std::vector<int64_t> indices = IntegersOf(pool.indices);
  const Values weights = pool.weights ? ValuesOf(*pool.weights) : Values(indices.size(), 1);
  std::vector<int64_t> starts =
      pool.offsets ? IntegersOf(*pool.offsets) : std::vector<int64_t>(pool.indices.spec.shape[0]);
  for (size_t bag = 0; !pool.offsets && bag < starts.size(); ++bag) {
    starts[bag] = static_cast<int64_t>(bag * pool.indices.spec.shape[1]);
  }
  starts.push_back(std::ssize(indices));
  const uint64_t width = table.spec.row_bytes() / table.spec.element_bytes();
  const long double unit = table.spec.dtype == DType::kFloat64 ? 0x1p-53 : 0x1p-24;

  std::vector<Approximate> results;
  Values terms;
  for (uint64_t at = 0; at < (starts.size() - 1) * width; ++at) {
    const uint64_t bag = at / width;
    const uint64_t column = at % width;
    terms.clear();
    for (int64_t i = starts[bag]; i < starts[bag + 1]; ++i) {
      if (indices[i] >= 0) terms.push_back(weights[i] * entries[indices[i] * width + column]);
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
    if (std::isfinite(want) && std::fabs(values[i] - want) <= allowed) continue;
    if (std::isnan(values[i]) && std::isnan(want)) continue;
    if (std::isinf(values[i]) && values[i] == Rounded(dtype, static_cast<double>(want))) continue;
    return testing::AssertionFailure() << "element " << i << " of " << ToString(actual.spec)
                                       << " is " << values[i] << ", not " << want;
  }
  return testing::AssertionSuccess();
}

}  // namespace lutd::test
