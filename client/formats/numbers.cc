#include "client/formats/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/escaping.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

template <class T>
T Load(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

// Whether the whole number `value` has exactly these digits.
bool IsExactly(double value, std::string_view digits) {
  std::array<char, std::numeric_limits<double>::max_exponent10 + 2> text;
  char* const end = std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed, 0).ptr;
  return std::string_view(text.data(), end) == digits.substr(digits.find_first_not_of('0'));
}

std::optional<Number> ParseMagnitude(std::string_view text, char decimal_mark) {
  if (text.empty() || text.starts_with('-')) return std::nullopt;
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const size_t digits = is_hex ? std::string_view::npos : text.find_first_not_of("0123456789");
  const bool integer = digits == std::string_view::npos;
  // "9007199254740993.0" must not pass through a double on its way to an int64.
  if (integer || (text[digits] == decimal_mark &&
                  text.find_first_not_of('0', digits + 1) == std::string_view::npos)) {
    const std::optional<uint64_t> value = is_hex
                                              ? ParseInteger<uint64_t>(text.substr(2), 16)
                                              : ParseInteger<uint64_t>(text.substr(0, digits), 10);
    if (value) return Number{static_cast<long double>(*value), integer};
    if (is_hex) return std::nullopt;
  }

  double value = 0;
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  const auto [end, error] =
      fast_float::from_chars_advanced(text.begin(), text.end(), value, options);
  if (error == std::errc::invalid_argument) return std::nullopt;
  if (end != text.end()) {
    if (*end != 'D' && *end != 'd') return std::nullopt;
    std::string respelled(text);  // Fortran writes 1.5D+03.
    respelled[end - text.begin()] = 'e';
    if (respelled.find_first_of("Dd") != std::string_view::npos) return std::nullopt;
    return ParseMagnitude(respelled, decimal_mark);
  }
  if (integer) return Number{value, true, IsExactly(value, text)};
  const bool is_word = text.find_first_of("iInN") == 0;
  return Number{value, false, is_word || value < 0x1p53};
}

void Store(auto value, DType dtype, std::byte* element) {
  std::memcpy(element, &value, SizeOf(dtype));
}

uint64_t Largest(DType dtype) {
  return dtype == DType::kBool ? 1 : NumberType::Of(dtype).largest();
}

int64_t Smallest(DType dtype) {
  return IsSignedInteger(dtype) ? -static_cast<int64_t>(Largest(dtype)) - 1 : 0;
}

bool IsWhole(DType dtype) { return dtype == DType::kBool || IsInteger(dtype); }

// Formats a complex number as Python reads it: 1.5-2j.
template <class T>
std::string FormatComplex(const std::byte* element) {
  const std::string imaginary = Shortest(Load<T>(element + sizeof(T)));
  return Shortest(Load<T>(element)) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
}

}  // namespace

std::optional<Number> ParseNumber(std::string_view text, char decimal_mark) {
  constexpr std::string_view kMinusSign = "\xe2\x88\x92";  // U+2212, in UTF-8.
  const bool negative = text.starts_with('-') || text.starts_with(kMinusSign);
  if (negative || text.starts_with('+')) {
    text.remove_prefix(text.starts_with(kMinusSign) ? kMinusSign.size() : 1);
  }
  std::optional<Number> number = ParseMagnitude(text, decimal_mark);
  if (number && negative) number->value = -number->value;
  return number;
}

Fit Encode(const Number& number, DType dtype, std::byte* element) {
  const long double value = number.value;
  if (IsWhole(dtype)) {
    if (!number.exact || value != std::trunc(value) || value < Smallest(dtype) ||
        value > Largest(dtype)) {
      return Fit::kDoesNotFit;
    }
    Store(value < 0 ? -static_cast<uint64_t>(-value) : static_cast<uint64_t>(value), dtype,
          element);
    return Fit::kFits;
  }
  if (dtype == DType::kFloat64) {
    Store(static_cast<double>(value), dtype, element);
  } else if (dtype == DType::kFloat32) {
    Store(static_cast<float>(value), dtype, element);
  } else {
    Store(Narrow(dtype, static_cast<double>(value)), dtype, element);
  }
  const long double stored = Decode(dtype, element).value;
  if (number.integer) return number.exact && stored == value ? Fit::kFits : Fit::kDoesNotFit;
  if (std::isfinite(stored)) return stored == 0 && value != 0 ? Fit::kRoundsToZero : Fit::kFits;
  // An infinity that is not exact is a numeral too large for a double.
  return std::isnan(value) || (stored == value && number.exact) ? Fit::kFits : Fit::kDoesNotFit;
}

Number Decode(DType dtype, const std::byte* element) {
  if (dtype == DType::kFloat64) return {Load<double>(element)};
  if (dtype == DType::kFloat32) return {Load<float>(element)};
  if (IsNarrowFloat(dtype)) return {Widen(dtype, element)};
  uint64_t bits = 0;
  std::memcpy(&bits, element, std::min<size_t>(SizeOf(dtype), sizeof bits));
  const bool negative = IsSignedInteger(dtype) && bits > Largest(dtype);
  return {negative ? static_cast<long double>(static_cast<int64_t>(bits | ~Largest(dtype))) : bits,
          true};
}

std::string WhyNot(const Number& number, DType dtype) {
  const std::string name(NameOf(dtype));
  if (IsWhole(dtype)) {
    if (!number.exact && number.value >= Smallest(dtype) && number.value <= Largest(dtype)) {
      return absl::StrCat("may have been rounded; for ", name, ", write it as an integer");
    }
    return absl::StrCat("does not fit ", name, ", which holds the integers from ", Smallest(dtype),
                        " to ", Largest(dtype));
  }
  std::array<std::byte, sizeof(double)> element;
  const bool overflows =
      Encode({number.value, false, number.exact}, dtype, element.data()) == Fit::kDoesNotFit;
  return absl::StrCat("does not fit ", name,
                      overflows ? ": it is too large" : ", which would round this integer");
}

std::string RoundedToZero(uint64_t count, DType dtype) {
  return absl::StrCat("numbers too small for ", std::string(NameOf(dtype)), " became zero (", count,
                      " in all)");
}

absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype,
                               std::vector<std::string>& warnings) {
  const TensorSpec& spec = tensor.spec;
  if (!HoldsOneNumber(spec.dtype) || !HoldsOneNumber(dtype)) {
    return Invalid(ToString(spec), " cannot be converted to ", std::string(NameOf(dtype)));
  }
  LUTD_ASSIGN_OR_RETURN(Tensor converted, ReserveTensor({dtype, spec.shape}));
  converted.bytes.resize(converted.spec.size_bytes());
  uint64_t zeros = 0;
  for (uint64_t i = 0, elements = spec.elements(); i < elements; ++i) {
    const std::byte* const element = &tensor.bytes[i * SizeOf(spec.dtype)];
    const Number number = Decode(spec.dtype, element);
    const Fit fit = Encode(number, dtype, &converted.bytes[i * SizeOf(dtype)]);
    if (fit == Fit::kDoesNotFit) {
      return Invalid("element ", i, ": ", FormatElement(spec, element), " ", WhyNot(number, dtype));
    }
    if (fit == Fit::kRoundsToZero) ++zeros;
  }
  if (zeros > 0) warnings.push_back(RoundedToZero(zeros, dtype));
  return converted;
}

std::string FormatElement(const TensorSpec& spec, const std::byte* element) {
  const DType dtype = spec.dtype;
  if (dtype == DType::kRecord) {
    return absl::BytesToHexString({reinterpret_cast<const char*>(element), spec.record.size_bytes});
  }
  if (dtype == DType::kComplex64) return FormatComplex<float>(element);
  if (dtype == DType::kComplex128) return FormatComplex<double>(element);
  const auto [value, is_integer, is_exact] = Decode(dtype, element);
  if (dtype == DType::kFloat64) return Shortest(static_cast<double>(value));
  if (!is_integer) return Shortest(static_cast<float>(value));
  return value < 0 ? Shortest(static_cast<int64_t>(value)) : Shortest(static_cast<uint64_t>(value));
}

}  // namespace lutd::formats
