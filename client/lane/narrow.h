// Halves the bytes that 64-bit indices take on the bus.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <variant>

#include "common/lookup_checks.h"
#include "common/rope.h"

namespace lutd::lane::client {

// Writes the low half of each 64-bit integer to `to`. Returns whether all keep their values, as
// 32-bit integers that are signed if they were. What it has written is what it has checked, even if
// another thread changes them.
inline bool Narrow(Bytes from, bool is_signed, std::byte* to) {
  using Wide = uint64_t __attribute__((vector_size(16)));
  using Halves = uint32_t __attribute__((vector_size(16)));
  // Moves the values that fit to [0, 2^32).
  const uint64_t bias = is_signed ? uint64_t{1} << 31 : 0;
  Wide biased = {};
  const auto narrow_four = [&](const std::byte* four) {
    Wide first;
    Wide second;
    std::memcpy(&first, four, sizeof first);
    std::memcpy(&second, four + sizeof first, sizeof second);
    biased |= (first + bias) | (second + bias);
    return __builtin_shufflevector(Halves(first), Halves(second), 0, 2, 4, 6);
  };
  constexpr size_t kStepBytes = 2 * sizeof(Wide);
  const size_t steps = from.size() / kStepBytes;
  const auto all_fit = [&] { return (biased[0] | biased[1]) >> 32 == 0; };
  // Wide keys mostly show at once, which saves a pass over them.
  if (steps > 0) narrow_four(from.data());
  if (!all_fit()) return false;
#pragma GCC unroll 4
  for (size_t step = 0; step < steps; ++step) {
    const Halves low = narrow_four(from.data() + step * kStepBytes);
    std::memcpy(to + step * sizeof low, &low, sizeof low);
  }
  if (const Bytes rest = from.subspan(steps * kStepBytes); !rest.empty()) {
    std::array<std::byte, kStepBytes> padded{};
    std::memcpy(padded.data(), rest.data(), rest.size());
    const Halves low = narrow_four(padded.data());
    std::memcpy(to + steps * sizeof low, &low, rest.size() / 2);
  }
  return all_fit();
}

// If the lookup's tensor holds 64-bit indices or keys, the dtype that they have once narrowed. Keys
// are compared by value, so that finds the same rows.
inline std::optional<DType> NarrowedType(const TensorView& tensor, const LookupRequest& lookup) {
  if (&tensor != &InputOf(lookup) || std::holds_alternative<InterpRequest>(lookup)) return {};
  if (tensor.spec.dtype == DType::kInt64) return DType::kInt32;
  if (tensor.spec.dtype == DType::kUint64) return DType::kUint32;
  return {};
}

}  // namespace lutd::lane::client
