#include "client/formats/numpy_types.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/sizes.h"

namespace lutd::formats {
namespace {

using Kind = PythonLiteral::Kind;
using TypeCode = std::pair<std::string_view, DType>;

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
    {"f1", DType::kFloat8E5M2},  // From ml_dtypes, which saves its other types as raw bytes.
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

absl::Status NotUnderstood(const char* what, const PythonLiteral& literal) {
  return Invalid(Quote(literal.kind == Kind::kString ? literal.text : literal.source), " is not ",
                 what);
}

// Takes a type such as '<f4', '|S10' or '<M8[ns]'.
absl::StatusOr<NumpyScalar> ParseScalar(const PythonLiteral& descr) {
  const std::string_view code = descr.text.substr(descr.text.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code.starts_with('O')) {
    return absl::UnimplementedError("it holds Python objects, which a table cannot");
  }
  if (code.find_first_of("biufcmMSUV") != 0) return NotUnderstood("a NumPy dtype", descr);
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), count);
  const bool has_unit = code.find_first_of("mM") == 0 && code.ends_with(']');
  if (error != std::errc{} || (end != code.end() && !has_unit)) {
    return NotUnderstood("a NumPy dtype", descr);
  }
  const auto* const known = std::ranges::find(kTypeCodes, code, &TypeCode::first);
  return NumpyScalar{.kind = code[0],
                     .size_bytes = SaturatingMultiply(count, code[0] == 'U' ? 4 : 1),
                     .big_endian = descr.text.starts_with('>'),
                     .dtype = known == kTypeCodes.end() ? DType::kRecord : known->second};
}

// A struct is a list of (name, type) or (name, type, shape). Padding is raw bytes with no name.
absl::StatusOr<NumpyType> ParseStruct(const PythonLiteral& descr) {
  NumpyType whole;
  for (const PythonLiteral& field : descr.items) {
    if (field.kind != Kind::kTuple || field.items.size() < 2 || field.items.size() > 3) {
      return NotUnderstood("a field of a struct", field);
    }
    LUTD_ASSIGN_OR_RETURN(NumpyType type, ParseNumpyType(field.items[1]));
    TensorSpec spec{DType::kRecord, {}, {type.size_bytes}};
    if (field.items.size() == 3) {
      LUTD_ASSIGN_OR_RETURN(spec.shape, ParseNumpyShape(field.items[2]));
    }
    const bool is_padding = field.items[0].kind == Kind::kString && field.items[0].text.empty() &&
                            type.scalar && type.scalar->kind == 'V';
    type.offset_bytes = whole.size_bytes;
    type.count = spec.elements();
    if (!is_padding && spec.size_bytes() > 0) whole.fields.push_back(std::move(type));
    whole.size_bytes = SaturatingAdd(whole.size_bytes, spec.size_bytes());
  }
  return whole;
}

}  // namespace

absl::StatusOr<Shape> ParseNumpyShape(const PythonLiteral& literal) {
  if (literal.kind == Kind::kInteger) return Shape{literal.number};
  if (literal.kind != Kind::kTuple) return NotUnderstood("a shape", literal);
  Shape shape;
  for (const PythonLiteral& length : literal.items) {
    if (length.kind != Kind::kInteger) return NotUnderstood("a shape", literal);
    shape.push_back(length.number);
  }
  return shape;
}

absl::StatusOr<NumpyType> ParseNumpyType(const PythonLiteral& descr) {
  if (descr.kind == Kind::kList) return ParseStruct(descr);
  if (descr.kind != Kind::kString) return NotUnderstood("a NumPy dtype", descr);
  LUTD_ASSIGN_OR_RETURN(const NumpyScalar scalar, ParseScalar(descr));
  return NumpyType{scalar.size_bytes, scalar};
}

std::optional<NumpyType> NumpyTypeOf(const Record& record) {
  const std::optional<PythonLiteral> descr = PythonLiteralParser::ParseAll(record.description);
  if (!descr) return std::nullopt;
  absl::StatusOr<NumpyType> type = ParseNumpyType(*descr);
  if (!type.ok() || type->size_bytes != record.size_bytes) return std::nullopt;
  return *std::move(type);
}

std::string NumpyDescrOf(const TensorSpec& spec) {
  if (spec.dtype == DType::kRecord) {
    return NumpyTypeOf(spec.record)
               ? std::string(absl::StripAsciiWhitespace(spec.record.description))
               : absl::StrCat("'|V", spec.record.size_bytes, "'");
  }
  const auto* const code = std::ranges::find(kTypeCodes, spec.dtype, &TypeCode::second);
  LUTD_CHECK(code != kTypeCodes.end());
  return absl::StrCat(SizeOf(spec.dtype) == 1 ? "'|" : "'<", std::string(code->first), "'");
}

void SwapBytes(DType dtype, std::span<std::byte> elements) {
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  const uint32_t width = SizeOf(dtype) / (is_complex ? 2 : 1);
  for (auto at = elements.begin(); at != elements.end(); at += width) std::reverse(at, at + width);
}

}  // namespace lutd::formats
