#include "client/formats/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/python_literal.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/quote.h"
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

// Turns "<f4" into "f4".
std::string_view WithoutByteOrder(std::string_view type) {
  return type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
}

absl::StatusOr<Shape> ParseShape(const PythonLiteral& literal) {
  if (literal.kind == Kind::kInteger) return Shape{literal.number};
  if (literal.kind != Kind::kTuple) return NotUnderstood("a shape", literal);
  Shape shape;
  for (const PythonLiteral& length : literal.items) {
    if (length.kind != Kind::kInteger) return NotUnderstood("a shape", literal);
    shape.push_back(length.number);
  }
  return shape;
}

// Returns the size of a type such as '<f4', '|S10' or '<M8[ns]'.
absl::StatusOr<uint64_t> SimpleTypeBytes(const PythonLiteral& descr) {
  const std::string_view code = WithoutByteOrder(descr.text);
  if (code.starts_with('O')) {
    return Invalid("it holds Python objects, which a table cannot");
  }
  if (code.find_first_of("biufcmMSUV") != 0) return NotUnderstood("a NumPy dtype", descr);
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), count);
  const bool has_unit = code.find_first_of("mM") == 0 && code.ends_with(']');
  if (error != std::errc{} || (end != code.end() && !has_unit)) {
    return NotUnderstood("a NumPy dtype", descr);
  }
  return SaturatingMultiply(count, code.starts_with('U') ? 4 : 1);
}

// A struct is a list of (name, type) or (name, type, shape), in which padding appears as fields.
absl::StatusOr<uint64_t> TypeBytes(const PythonLiteral& descr) {
  if (descr.kind == Kind::kString) return SimpleTypeBytes(descr);
  if (descr.kind != Kind::kList) return NotUnderstood("a NumPy dtype", descr);
  uint64_t total = 0;
  for (const PythonLiteral& field : descr.items) {
    if (field.kind != Kind::kTuple || field.items.size() < 2 || field.items.size() > 3) {
      return NotUnderstood("a field of a struct", field);
    }
    TensorSpec spec{DType::kRecord};
    LUTD_ASSIGN_OR_RETURN(spec.record.size_bytes, TypeBytes(field.items[1]));
    if (field.items.size() == 3) {
      LUTD_ASSIGN_OR_RETURN(spec.shape, ParseShape(field.items[2]));
    }
    total = SaturatingAdd(total, spec.size_bytes());
  }
  return total;
}

std::string Describe(const TensorSpec& spec) {
  if (spec.dtype != DType::kRecord) {
    const auto* const code = std::ranges::find(kTypeCodes, spec.dtype, &TypeCode::second);
    LUTD_CHECK(code != kTypeCodes.end());
    return absl::StrCat(SizeOf(spec.dtype) == 1 ? "'|" : "'<", std::string(code->first), "'");
  }
  // Any client may have written the description, so it is used only if it parses and the size fits.
  const std::optional<PythonLiteral> descr = PythonLiteral::Parse(spec.record.description);
  if (descr && TypeBytes(*descr).value_or(0) == spec.record.size_bytes) {
    return std::string(descr->source);
  }
  return absl::StrCat("'|V", spec.record.size_bytes, "'");
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text) {
  const PythonLiteral dictionary = PythonLiteral::Parse(text).value_or(PythonLiteral{});
  const PythonLiteral* const descr = dictionary.Find("descr");
  const PythonLiteral* const order = dictionary.Find("fortran_order");
  const PythonLiteral* const shape = dictionary.Find("shape");
  if (descr == nullptr || order == nullptr || shape == nullptr) {
    return Invalid("its header is not a dictionary with descr, fortran_order and shape");
  }
  if (order->kind != Kind::kBool) return NotUnderstood("True or False", *order);

  NpyHeader header;
  header.fortran_order = order->number != 0;
  LUTD_ASSIGN_OR_RETURN(header.spec.shape, ParseShape(*shape));
  const auto* const code =
      std::ranges::find(kTypeCodes, WithoutByteOrder(descr->text), &TypeCode::first);
  if (code != kTypeCodes.end()) {
    header.spec.dtype = code->second;
    header.big_endian = descr->text.starts_with('>');
  } else {
    header.spec.dtype = DType::kRecord;
    header.spec.record.description = descr->source;
    LUTD_ASSIGN_OR_RETURN(header.spec.record.size_bytes, TypeBytes(*descr));
  }
  return header;
}

std::string FormatNpyHeader(const TensorSpec& spec) {
  return absl::StrCat("{'descr': ", Describe(spec), ", 'fortran_order': False, 'shape': (",
                      absl::StrJoin(spec.shape, ", "), spec.shape.size() == 1 ? ",), }" : "), }");
}

}  // namespace lutd::formats
