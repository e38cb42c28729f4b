// Parses numbers and converts them between dtypes, and reports every change of value.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::formats {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any 64-bit integer");

template <class T>
T Load(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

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

}  // namespace lutd::formats
