// Seeded test data.
#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <random>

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

  uint64_t Below(uint64_t bound);
  double Between(double low, double high);
  bool OneIn(uint64_t n) { return Below(n) == 0; }
  auto Pick(const auto& choices) { return choices[Below(std::size(choices))]; }
  // 0 to `most`, with every magnitude about as likely as any other.
  uint64_t Size(uint64_t most);

  Tensor Fill(TensorSpec spec);
  Tensor Table(uint64_t rows, uint64_t row_bytes) {
    return Fill({DType::kUint8, {rows, row_bytes}});
  }
  // Indices below `rows`, as far as their type reaches, among them the first and the last.
  Tensor Indices(DType type, uint64_t count, uint64_t rows);
  // Indices from -rows - 2 to rows + 2, with some at the limits of their type.
  Tensor WildIndices(DType type, uint64_t count, uint64_t rows);

 private:
  std::mt19937_64 engine_;
};

}  // namespace lutd::test
