// NumPy's .npy files: a signature, a header that is a Python dictionary, and the array's bytes.
#include "lutd/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/python_literal.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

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

// The dictionary at the start of a file.
struct NpyHeader {
  TensorSpec spec;
  bool big_endian = false;  // Never for a record, whose description keeps its byte order.
  bool fortran_order = false;
};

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

// Returns the size of any type. A struct is a list of (name, type) or (name, type, shape), and
// padding appears as fields.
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

// Returns the `descr` of a dtype that NumPy has, for little-endian data.
std::string DescrOf(const TensorSpec& spec) {
  if (spec.dtype != DType::kRecord) {
    const auto* const code = std::ranges::find(kTypeCodes, spec.dtype, &TypeCode::second);
    LUTD_CHECK(code != kTypeCodes.end());
    return absl::StrCat(SizeOf(spec.dtype) == 1 ? "'|" : "'<", std::string(code->first), "'");
  }
  // Any client may have written the description, so it is used only if it parses and the size fits.
  const std::optional<PythonLiteral> descr = PythonLiteralParser::ParseAll(spec.record.description);
  if (descr && TypeBytes(*descr).value_or(0) == spec.record.size_bytes) {
    return std::string(descr->source);
  }
  return absl::StrCat("'|V", spec.record.size_bytes, "'");
}

// `text` is in UTF-8.
absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text) {
  const PythonLiteral dictionary = PythonLiteralParser::ParseAll(text).value_or(PythonLiteral{});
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

std::string Latin1ToUtf8(std::string_view text) {
  std::string utf8;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code >= 0x80) utf8 += static_cast<char>(0xc0 | code >> 6);
    utf8 += code >= 0x80 ? static_cast<char>(code & 0xbf) : c;
  }
  return utf8;
}

absl::StatusOr<NpyHeader> ReadHeader(std::istream& file) {
  std::string start;
  absl::Status read = ReadExactly(file, kMagic.size() + 2, "signature", start);
  if (file.bad()) return read;
  if (!read.ok() || !start.starts_with(kMagic)) {
    return Invalid(start.starts_with("PK") ? "it is a zip or .npz archive, not a .npy file"
                                           : "it is not a .npy file");
  }
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    return Invalid("it is in .npy format ", version, "; 1 to 3 are known");
  }
  std::string length_field;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, version == 1 ? 2 : 4, "header's length", length_field));
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  LUTD_RETURN_IF_ERROR(CheckLimit("the length of its header", length, kMiB));
  std::string text;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, length, "header", text));
  return ParseNpyHeader(version == 3 ? text : Latin1ToUtf8(text));
}

void SwapBytes(Tensor& tensor) {
  const DType dtype = tensor.spec.dtype;
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  const uint32_t width = SizeOf(dtype) / (is_complex ? 2 : 1);
  for (auto at = tensor.bytes.begin(); at != tensor.bytes.end(); at += width) {
    std::reverse(at, at + width);
  }
}

absl::StatusOr<Tensor> ToRowMajor(const Tensor& column_major) {
  const Shape& shape = column_major.spec.shape;
  const uint64_t element_bytes = column_major.spec.element_bytes();
  Shape strides(shape.size(), element_bytes);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  LUTD_ASSIGN_OR_RETURN(Tensor tensor, ReserveTensor(column_major.spec));
  Shape position(shape.size());
  for (uint64_t offset = 0; tensor.bytes.size() < column_major.bytes.size();) {
    const std::byte* const element = &column_major.bytes[offset];
    tensor.bytes.insert(tensor.bytes.end(), element, element + element_bytes);
    // Steps to the next position in row-major order, where the last axis changes fastest.
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return tensor;
}

// The signature, the header's length and the header, padded so that the data is aligned.
std::string Preamble(const TensorSpec& spec) {
  constexpr size_t kAlignmentBytes = 64;
  std::string header =
      absl::StrCat("{'descr': ", DescrOf(spec), ", 'fortran_order': False, 'shape': (",
                   absl::StrJoin(spec.shape, ", "), spec.shape.size() == 1 ? ",), }" : "), }");
  const bool plain = header.size() < UINT16_MAX - kAlignmentBytes &&
                     std::ranges::all_of(header, [](unsigned char c) { return c < 0x80; });
  const size_t length_bytes = plain ? 2 : 4;
  const size_t before = kMagic.size() + 2 + length_bytes;
  header.resize(RoundUp(before + header.size() + 1, kAlignmentBytes) - before, ' ');
  header.back() = '\n';

  const auto length = static_cast<uint32_t>(header.size());
  std::string preamble(kMagic);
  preamble += {plain ? '\1' : '\3', '\0'};
  preamble.append(reinterpret_cast<const char*>(&length), length_bytes);
  return preamble + header;
}

absl::Status Write(const std::filesystem::path& path, TensorView tensor) {
  LUTD_RETURN_IF_ERROR(CheckLength(tensor.spec, tensor.bytes.size()));
  std::vector<float> widened;
  if (IsNarrowFloat(tensor.spec.dtype) && tensor.spec.dtype != DType::kFloat16) {
    for (size_t at = 0; at < tensor.bytes.size(); at += SizeOf(tensor.spec.dtype)) {
      widened.push_back(Widen(tensor.spec.dtype, &tensor.bytes[at]));
    }
    tensor = ViewOf(widened, tensor.spec.shape);
  }
  return WriteFile(path, [&](std::ostream& file) {
    file << Preamble(tensor.spec);
    file.write(reinterpret_cast<const char*>(tensor.bytes.data()),
               static_cast<std::streamsize>(tensor.bytes.size()));
  });
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::istream& file, uint64_t max_reserved_bytes) {
  LUTD_ASSIGN_OR_RETURN(const NpyHeader header, ReadHeader(file));
  const uint64_t size_bytes = header.spec.size_bytes();
  Tensor tensor{header.spec, {}};
  if (size_bytes <= max_reserved_bytes) {
    LUTD_ASSIGN_OR_RETURN(tensor, ReserveTensor(header.spec));
  }
  LUTD_RETURN_IF_ERROR(ReadExactly(file, size_bytes, "data", tensor.bytes));
  if (file.peek() != std::istream::traits_type::eof()) {
    return Invalid("more follows its ", ToString(header.spec),
                   "; were several arrays saved to it?");
  }
  if (header.big_endian) SwapBytes(tensor);
  if (header.fortran_order) return ToRowMajor(tensor);
  return tensor;
}

}  // namespace lutd::formats

namespace lutd {

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return formats::AboutFile(path, formats::LastSystemError());
  absl::StatusOr<Tensor> tensor = formats::ParseNpy(file, formats::SizeOfFile(path));
  if (!tensor.ok()) return formats::AboutFile(path, tensor.status());
  return tensor;
}

absl::Status WriteNpy(const std::filesystem::path& path, const TensorView& tensor) {
  return formats::AboutFile(path, formats::Write(path, tensor));
}

}  // namespace lutd
