// Parses and formats numbers, and converts them between dtypes without a silent change of value.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::formats {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any 64-bit integer");

struct Number {
  long double value = 0;
  bool integer = false;  // It was written as an integer, so rounding it is an error.
  bool exact = true;     // If not, `value` has lost some of the digits before the point.
};

// Returns nothing unless all of `text` is a decimal or hex integer, a decimal fraction, NaN or an
// infinity.
std::optional<Number> ParseNumber(std::string_view text, char decimal_mark = '.');

// Whether `Encode` takes the dtype: all but complex numbers and records.
constexpr bool HoldsOneNumber(DType dtype) { return dtype <= DType::kFloat64; }

enum class Fit : uint8_t { kFits, kRoundsToZero, kDoesNotFit };

// Encode stores a number as an element of the dtype, and Decode reads one.
Fit Encode(const Number& number, DType dtype, std::byte* element);
Number Decode(DType dtype, const std::byte* element);

// The end of a sentence about a number that `Encode` refused: "does not fit uint8, ...".
std::string WhyNot(const Number& number, DType dtype);

// The warning for numbers that `Encode` rounded to zero.
std::string RoundedToZero(uint64_t count, DType dtype);

absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype,
                               std::vector<std::string>& warnings);

// Returns nothing unless all of `text` is an integer that fits `T`.
template <class T>
std::optional<T> ParseInteger(std::string_view text, int base = 10) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

// Formats a number in the fewest digits that read back exactly.
template <class T>
std::string Shortest(T number) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

// Formats a number as Shortest does, a bool as 0 or 1, and a record in hex.
std::string FormatElement(const TensorSpec& spec, const std::byte* element);
inline std::string FormatElementAt(const Tensor& tensor, uint64_t index) {
  return FormatElement(tensor.spec, &tensor.bytes[index * tensor.spec.element_bytes()]);
}

}  // namespace lutd::formats
