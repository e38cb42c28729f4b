// Seeded test data.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <random>
#include <utility>

#include "lutd/lookup.h"
#include "lutd/tensor.h"

namespace lutd::test {

inline constexpr std::array kIndexTypes = {DType::kInt8,   DType::kInt16, DType::kInt32,
                                           DType::kInt64,  DType::kUint8, DType::kUint16,
                                           DType::kUint32, DType::kUint64};
inline constexpr std::array kRealTypes = {DType::kFloat16, DType::kBfloat16, DType::kFloat32,
                                          DType::kFloat64};
inline constexpr std::array kModes = {GatherMode::kRaise, GatherMode::kWrap, GatherMode::kClip,
                                      GatherMode::kFill};

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Below(uint64_t bound) { return bound == 0 ? 0 : engine_() % bound; }
  double Between(double low, double high) {
    return low + (high - low) * static_cast<double>(Below(1 << 30)) / (1 << 30);
  }
  bool OneIn(uint64_t n) { return Below(n) == 0; }
  auto Pick(const auto& choices) { return choices[Below(std::size(choices))]; }

  // 0 to `most`, with every magnitude about as likely as any other.
  uint64_t Size(uint64_t most) {
    return Below(std::min(most, uint64_t{1} << Below(std::bit_width(most) + 1)) + 1);
  }

  Tensor Fill(TensorSpec spec) {
    Tensor tensor{std::move(spec), {}};
    tensor.bytes.resize(tensor.spec.size_bytes());
    for (size_t at = 0; at < tensor.bytes.size(); at += sizeof(uint64_t)) {
      const uint64_t bits = engine_();
      std::memcpy(&tensor.bytes[at], &bits, std::min(sizeof bits, tensor.bytes.size() - at));
    }
    return tensor;
  }

  Tensor Table(uint64_t rows, uint64_t row_bytes) {
    return Fill({DType::kUint8, {rows, row_bytes}});
  }

  // Indices below `rows`, as far as their type reaches, among them the first and the last.
  Tensor Indices(DType type, uint64_t count, uint64_t rows) {
    const uint64_t largest =
        UINT64_MAX >> (64 - 8 * SizeOf(type) + (IsSignedInteger(type) ? 1 : 0));
    const uint64_t bound = rows <= largest ? rows : largest + 1;
    return Generate(type, count, [&](uint64_t i) {
      if (i == 0) return bound - 1;
      return i == 1 ? 0 : Below(bound);
    });
  }

  // Indices from -rows - 2 to rows + 2, with some at the limits of their type.
  Tensor WildIndices(DType type, uint64_t count, uint64_t rows) {
    const uint64_t sign_bit = uint64_t{1} << (8 * SizeOf(type) - 1);
    const std::array extremes = {sign_bit, sign_bit - 1, UINT64_MAX, rows, -rows, -rows - 1};
    return Generate(type, count, [&](uint64_t /*i*/) {
      return OneIn(8) ? Pick(extremes) : Below(2 * rows + 5) - rows - 2;
    });
  }

 private:
  static Tensor Generate(DType type, uint64_t count, const auto& value_at) {
    const uint32_t width = SizeOf(type);
    Tensor indices{{type, {count}}, std::vector<std::byte>(count * width)};
    for (uint64_t i = 0; i < count; ++i) {
      const uint64_t value = value_at(i);
      std::memcpy(&indices.bytes[i * width], &value, width);
    }
    return indices;
  }

  std::mt19937_64 engine_;
};

}  // namespace lutd::test
