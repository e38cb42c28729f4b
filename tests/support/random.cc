#include "tests/support/random.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace lutd::test {
namespace {

Tensor Generate(DType type, uint64_t count, const auto& value_at) {
  const uint32_t width = SizeOf(type);
  Tensor indices{{type, {count}}, std::vector<std::byte>(count * width)};
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t value = value_at(i);
    std::memcpy(&indices.bytes[i * width], &value, width);
  }
  return indices;
}

}  // namespace

uint64_t Random::Below(uint64_t bound) { return bound == 0 ? 0 : engine_() % bound; }

double Random::Between(double low, double high) {
  return low + (high - low) * static_cast<double>(Below(1 << 30)) / (1 << 30);
}

uint64_t Random::Size(uint64_t most) {
  return Below(std::min(most, uint64_t{1} << Below(std::bit_width(most) + 1)) + 1);
}

Tensor Random::Fill(TensorSpec spec) {
  Tensor tensor{std::move(spec), {}};
  tensor.bytes.resize(tensor.spec.size_bytes());
  for (size_t at = 0; at < tensor.bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t bits = engine_();
    std::memcpy(&tensor.bytes[at], &bits, std::min(sizeof bits, tensor.bytes.size() - at));
  }
  return tensor;
}

Tensor Random::Indices(DType type, uint64_t count, uint64_t rows) {
  const uint64_t largest = UINT64_MAX >> (64 - 8 * SizeOf(type) + (IsSignedInteger(type) ? 1 : 0));
  const uint64_t bound = rows <= largest ? rows : largest + 1;
  return Generate(type, count, [&](uint64_t i) {
    if (i == 0) return bound - 1;
    return i == 1 ? 0 : Below(bound);
  });
}

Tensor Random::WildIndices(DType type, uint64_t count, uint64_t rows) {
  const uint64_t sign_bit = uint64_t{1} << (8 * SizeOf(type) - 1);
  const std::array extremes = {sign_bit, sign_bit - 1, UINT64_MAX, rows, -rows, -rows - 1};
  return Generate(type, count, [&](uint64_t /*i*/) {
    return OneIn(8) ? Pick(extremes) : Below(2 * rows + 5) - rows - 2;
  });
}

}  // namespace lutd::test
