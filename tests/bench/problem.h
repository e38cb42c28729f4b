// A cell as kernels see it, and the kernels that make its data and check its output.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "tests/bench/cell.h"

namespace lutd::bench {

struct Problem {
  std::byte* table;  // Readable up to a multiple of 16 bytes.
  std::byte* input;
  std::byte* output;
  uint32_t table_bytes;
  std::array<uint32_t, 3> extents;  // The rows, and for an interp the further axes of its grid.
  uint32_t items;
  uint32_t input_bytes;   // Of one item.
  uint32_t output_bytes;  // Of one item.

  uint64_t traffic_bytes() const { return uint64_t{items} * (input_bytes + output_bytes); }

  Problem Slice(uint64_t first, uint64_t count) const {
    Problem slice = *this;
    slice.input += first * input_bytes;
    slice.output += first * output_bytes;
    slice.items = count;
    return slice;
  }
};

// Random bytes, or numbers in [0, 1) for a table of floats.
void GenerateTable(const Cell& cell, const Problem& problem);
// Indices, or points in [0, 1] along each axis.
void GenerateInput(const Cell& cell, const Problem& problem);

// Checks all the output, with code that shares nothing with any contender.
std::optional<uint32_t> FirstWrongItem(const Cell& cell, const Problem& problem);

// Calls `visit` with a zero of the widest unsigned type whose size divides `size_bytes`.
template <class Visit>
constexpr auto WithUnsigned(uint32_t size_bytes, const Visit& visit) {
  if (size_bytes % 8 == 0) return visit(uint64_t{});
  if (size_bytes % 4 == 0) return visit(uint32_t{});
  if (size_bytes % 2 == 0) return visit(uint16_t{});
  return visit(uint8_t{});
}

}  // namespace lutd::bench
