// Formats tensors as text.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <ostream>
#include <string>

#include "lutd/tensor.h"

namespace lutd::formats {

// Formats a number in the fewest digits that read back exactly.
template <class T>
std::string Shortest(T number) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

// Formats a number as Shortest does, a bool as 0 or 1, and a record in hex.
std::string FormatElement(const TensorSpec& spec, const std::byte* element);

// Prints the tensor's elements in order, as `rows` lines of equal length, with spaces between them.
void PrintRows(const TensorView& tensor, uint64_t rows, std::ostream& out);

}  // namespace lutd::formats
