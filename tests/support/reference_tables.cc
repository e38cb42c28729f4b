#include "tests/support/reference_tables.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>
#include <utility>
#include <vector>

#include "common/tensors.h"
#include "tests/support/reference_math.h"

namespace lutd::test {
namespace {

// A long double holds every 64-bit integer exactly.
uint64_t BitsOf(long double value) {
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

Tensor CutTo(DType type, const std::vector<uint64_t>& values) {
  Tensor tensor{{type, {values.size()}}, std::vector<std::byte>(values.size() * SizeOf(type))};
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&tensor.bytes[i * SizeOf(type)], &values[i], SizeOf(type));
  }
  return tensor;
}

// The spec of a packed row's scale and bias.
TensorSpec TrailerOf(Quantization quantization) {
  return {quantization == Quantization::kInt8 ? DType::kFloat32 : DType::kFloat16, {2}};
}

}  // namespace

Tensor RandomKeys(Random& random, DType type, uint64_t count) {
  const uint64_t ones = UINT64_MAX >> (64 - 8 * SizeOf(type));
  std::vector<uint64_t> keys = {ones, 0, ones / 2, ones / 2 + 1, 1};
  keys.resize(std::min<uint64_t>(keys.size(), count));
  std::unordered_set<uint64_t> taken(keys.begin(), keys.end());
  while (keys.size() < count) {
    // Small ones too, which narrower types can ask for.
    uint64_t key = random.Below(UINT64_MAX) >> (random.OneIn(2) ? 0 : random.Below(64));
    key = (random.OneIn(2) ? key : ~key) & ones;
    if (taken.insert(key).second) keys.push_back(key);
  }
  return CutTo(type, keys);
}

Tensor DrawKeys(Random& random, const Tensor& keys, DType type, uint64_t count,
                uint64_t absent_one_in) {
  const TensorView view = keys.view();
  const uint64_t choices = keys.spec.elements();
  std::vector<uint64_t> drawn(count);
  for (uint64_t i = 0; i < count; ++i) {
    drawn[i] = BitsOf(ValueAt(view, i < 5 ? i % choices : random.Below(choices)));
    if (absent_one_in != 0 && random.OneIn(absent_one_in)) {
      drawn[i] ^= uint64_t{1} << random.Below(uint64_t{8} * SizeOf(type));
    }
  }
  return CutTo(type, drawn);
}

Tensor ReferenceFind(const Tensor& keys, const Tensor& wanted, int32_t absent) {
  using Entry = std::pair<long double, int32_t>;
  std::vector<Entry> sorted;
  for (const long double key : ValuesOf(keys.view())) sorted.emplace_back(key, sorted.size());
  std::ranges::sort(sorted);
  std::vector<int32_t> rows;
  for (const long double key : ValuesOf(wanted.view())) {
    const auto entry = std::ranges::lower_bound(sorted, key, {}, &Entry::first);
    rows.push_back(entry != sorted.end() && entry->first == key ? entry->second : absent);
  }
  return CopyOf(ViewOf(rows, wanted.spec.shape));
}

Tensor RandomPacked(Random& random, Quantization quantization, uint64_t rows, uint64_t columns) {
  const uint64_t code_bytes = quantization == Quantization::kInt8 ? columns : columns / 2;
  const uint64_t row_bytes = code_bytes + TrailerOf(quantization).size_bytes();
  Tensor packed = random.Table(rows, row_bytes);
  for (uint64_t row = 0; row < rows; ++row) {
    const Tensor trailer = RandomNumbers(random, TrailerOf(quantization), -2, 2);
    std::ranges::copy(trailer.bytes, &packed.bytes[row * row_bytes + code_bytes]);
  }
  return packed;
}

Tensor ReferenceUnpack(const Tensor& packed, Quantization quantization) {
  const bool is_int8 = quantization == Quantization::kInt8;
  const uint64_t row_bytes = packed.spec.shape[1];
  TensorView trailer{TrailerOf(quantization), {}};
  const uint64_t code_bytes = row_bytes - trailer.spec.size_bytes();
  std::vector<float> values;
  for (uint64_t start = 0; start < packed.bytes.size(); start += row_bytes) {
    const std::span row(&packed.bytes[start], row_bytes);
    trailer.bytes = row.subspan(code_bytes);
    const auto scale = static_cast<float>(ValueAt(trailer, 0));
    const auto bias = static_cast<float>(ValueAt(trailer, 1));
    const auto add = [&](int code) {
      values.push_back(std::fma(scale, static_cast<float>(code), bias));
    };
    for (const std::byte codes : row.first(code_bytes)) {
      add(std::to_integer<int>(codes) % (is_int8 ? 256 : 16));
      if (!is_int8) add(std::to_integer<int>(codes) / 16);
    }
  }
  return CopyOf(ViewOf(values, {packed.spec.shape[0], code_bytes * (is_int8 ? 1 : 2)}));
}

Tensor ReferenceWiden(const Tensor& float8) {
  const bool is_e4m3 = float8.spec.dtype == DType::kFloat8E4M3;
  const int steps = is_e4m3 ? 8 : 4;  // Between two powers of two.
  const int bias = is_e4m3 ? 7 : 15;
  std::vector<float> values;
  for (const uint8_t bits : float8.values<uint8_t>()) {
    const int exponent = bits % 128 / steps;
    const float fraction = static_cast<float>(bits % steps) / static_cast<float>(steps);
    float value = std::ldexp(exponent == 0 ? 2 * fraction : 1 + fraction, exponent - bias);
    if (!is_e4m3 && exponent == 31) value = fraction == 0 ? INFINITY : NAN;
    if (bits % 128 == 127) value = NAN;
    values.push_back(bits < 128 ? value : -value);
  }
  return CopyOf(ViewOf(values, float8.spec.shape));
}

}  // namespace lutd::test
