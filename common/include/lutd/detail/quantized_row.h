// One row of a quantised table, on the host.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "lutd/detail/narrow_floats.h"
#include "lutd/schema.h"

namespace lutd::detail {

constexpr uint32_t CodesPerByte(Quantization quantization) {
  return quantization == Quantization::kInt4 ? 2 : 1;
}

// Of the scale and the bias, which end the row.
constexpr uint32_t TrailerBytes(Quantization quantization) {
  return quantization == Quantization::kInt4 ? 4 : 8;
}

constexpr uint64_t PackedRowBytes(Quantization quantization, uint64_t columns) {
  return columns / CodesPerByte(quantization) + TrailerBytes(quantization);
}

constexpr uint64_t ColumnsOf(Quantization quantization, uint64_t row_bytes) {
  return (row_bytes - TrailerBytes(quantization)) * CodesPerByte(quantization);
}

// Spreads the codes from the row's least value to its greatest. Each step rounds as in PyTorch's
// `embedding_bag_byte_prepack` and `embedding_bag_4bit_prepack`, so the bytes are the same.
// Returns false if a value is not finite, or the scale or the bias would not be.
inline bool QuantizeRow(Quantization quantization, std::span<const float> values,
                        std::span<std::byte> row) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return false;
  auto [bias, greatest] = std::ranges::minmax(values);
  const uint32_t per_byte = CodesPerByte(quantization);
  const float last_code = per_byte == 1 ? 255 : 15;
  std::byte* const trailer = &row[row.size() - TrailerBytes(quantization)];
  float scale = 0;
  float per_step = 0;
  if (quantization == Quantization::kInt8) {
    const float range = greatest - bias;
    scale = range / last_code;
    // PyTorch always adds 1e-8, which spoils a row whose values are not much further apart.
    per_step = last_code / (range + std::min(1e-8F, range * 1e-4F));
    std::memcpy(trailer, std::array<float, 2>{scale, bias}.data(), 2 * sizeof(float));
  } else {
    const auto store_half = [](float value, std::byte* to) {
      const uint16_t bits = Narrow(DType::kFloat16, value);
      std::memcpy(to, &bits, sizeof bits);
      return Widen(DType::kFloat16, to);
    };
    bias = store_half(bias, trailer + sizeof(uint16_t));
    scale = store_half((greatest - bias) / last_code, trailer);
    if (scale == 0) scale = store_half(1, trailer);
    per_step = 1 / scale;
  }
  std::fill(row.data(), trailer, std::byte{});
  for (size_t i = 0; i < values.size(); ++i) {
    const float steps = (values[i] - bias) * per_step;  // NaN if all values are equal.
    const auto code = static_cast<uint8_t>(steps > 0 ? std::rint(std::min(steps, last_code)) : 0);
    row[i / per_byte] |= std::byte{code} << i % per_byte * 4;
  }
  return std::isfinite(std::fma(scale, last_code, bias));
}

}  // namespace lutd::detail
