#include "client/formats/print_rows.h"

#include <array>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "client/formats/numbers.h"
#include "client/formats/numpy_types.h"

namespace lutd::formats {
namespace {

using ScalarBytes = std::array<std::byte, SizeOf(DType::kComplex128)>;

ScalarBytes LittleEndian(DType dtype, bool big_endian, const std::byte* element) {
  ScalarBytes bytes = {};
  std::memcpy(bytes.data(), element, SizeOf(dtype));
  if (big_endian) SwapBytes(dtype, std::span(bytes).first(SizeOf(dtype)));
  return bytes;
}

// Returns the character in UTF-8, or escaped if it could end the string or steer a terminal.
std::string FormatCharacter(uint32_t code, bool is_unicode) {
  if (code < 0x80 || !is_unicode) return absl::CHexEscape(std::string(1, static_cast<char>(code)));
  const std::string escape = absl::StrFormat("\\U%08x", code);
  std::string utf8;
  return code >= 0xa0 && absl::CUnescape(escape, &utf8) ? utf8 : escape;
}

// NumPy's strings are of bytes or of UTF-32, and are padded with zeros.
std::string FormatString(const NumpyScalar& type, const std::byte* element) {
  const DType unit = type.kind == 'U' ? DType::kUint32 : DType::kUint8;
  std::string text = "'";
  size_t unpadded_size = text.size();
  for (uint64_t at = 0; at < type.size_bytes; at += SizeOf(unit)) {
    uint32_t code = 0;
    std::memcpy(&code, LittleEndian(unit, type.big_endian, element + at).data(), sizeof code);
    text += FormatCharacter(code, type.kind == 'U');
    if (code != 0) unpadded_size = text.size();
  }
  return text.substr(0, unpadded_size) + "'";
}

std::string FormatScalar(const NumpyScalar& type, const std::byte* element) {
  if (type.kind == 'S' || type.kind == 'U') return FormatString(type, element);
  const bool is_time = (type.kind == 'M' || type.kind == 'm') && type.size_bytes == sizeof(int64_t);
  const DType dtype = is_time ? DType::kInt64 : type.dtype;
  if (dtype == DType::kRecord) return FormatElement({dtype, {}, {type.size_bytes}}, element);
  return FormatElement({dtype}, LittleEndian(dtype, type.big_endian, element).data());
}

// Prints `separator` before each value, and then makes it a space.
void PrintElement(const NumpyType& type, const std::byte* element, const char*& separator,
                  std::ostream& out) {
  if (type.scalar) out << std::exchange(separator, " ") << FormatScalar(*type.scalar, element);
  for (const NumpyType& field : type.fields) {
    for (uint64_t i = 0; i < field.count; ++i) {
      PrintElement(field, element + field.offset_bytes + i * field.size_bytes, separator, out);
    }
  }
}

}  // namespace

void PrintRows(const TensorView& tensor, uint64_t rows, std::ostream& out, const Tensor* keys) {
  const TensorSpec& spec = tensor.spec;
  const uint64_t element_bytes = spec.element_bytes();
  const NumpyScalar plain{.size_bytes = element_bytes, .dtype = spec.dtype};
  const NumpyType type = NumpyTypeOf(spec.record).value_or(NumpyType{element_bytes, plain});
  const uint64_t columns = rows == 0 ? 0 : spec.elements() / rows;
  const std::byte* element = tensor.bytes.data();
  for (uint64_t row = 0; row < rows && out; ++row) {
    if (keys != nullptr) out << FormatElementAt(*keys, row);
    const char* separator = keys == nullptr ? "" : " ";
    for (uint64_t column = 0; column < columns; ++column, element += element_bytes) {
      PrintElement(type, element, separator, out);
    }
    out << '\n';
  }
}

}  // namespace lutd::formats
