#include "client/formats/text.h"

#include <string>

#include "absl/strings/escaping.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "common/numbers.h"

namespace lutd {
namespace {

template <class T>
std::string Format(const std::byte* element) {
  return Shortest(Load<T>(element));
}

// As Python reads it: 1.5-2j.
template <class T>
std::string FormatComplex(const std::byte* element) {
  const std::string imaginary = Format<T>(element + sizeof(T));
  return Format<T>(element) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
}

}  // namespace

std::string FormatElement(const TensorSpec& spec, const std::byte* element) {
  switch (spec.dtype) {
    case DType::kInt8:
      return Format<int8_t>(element);
    case DType::kInt16:
      return Format<int16_t>(element);
    case DType::kInt32:
      return Format<int32_t>(element);
    case DType::kInt64:
      return Format<int64_t>(element);
    case DType::kBool:
    case DType::kUint8:
      return Format<uint8_t>(element);
    case DType::kUint16:
      return Format<uint16_t>(element);
    case DType::kUint32:
      return Format<uint32_t>(element);
    case DType::kUint64:
      return Format<uint64_t>(element);
    case DType::kFloat8E4M3:
    case DType::kFloat8E5M2:
    case DType::kFloat16:
    case DType::kBfloat16:
      return Shortest(Widen(spec.dtype, element));
    case DType::kFloat32:
      return Format<float>(element);
    case DType::kFloat64:
      return Format<double>(element);
    case DType::kComplex64:
      return FormatComplex<float>(element);
    case DType::kComplex128:
      return FormatComplex<double>(element);
    case DType::kRecord:
      break;
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(element), spec.record.size_bytes});
}

void PrintRows(const TensorView& tensor, uint64_t rows, std::ostream& out) {
  const uint64_t columns = rows == 0 ? 0 : tensor.spec.elements() / rows;
  const std::byte* element = tensor.bytes.data();
  for (uint64_t row = 0; row < rows && out; ++row) {
    for (uint64_t column = 0; column < columns; ++column) {
      out << (column == 0 ? "" : " ") << FormatElement(tensor.spec, element);
      element += tensor.spec.element_bytes();
    }
    out << '\n';
  }
}

absl::Status WriteCsv(const std::filesystem::path& path, const TensorView& tensor, char separator) {
  const TensorSpec& spec = tensor.spec;
  if (!HoldsOneNumber(spec.dtype)) {
    return Invalid("a text file holds real numbers, not ", ToString(spec), "; use .npy");
  }
  const bool is_float = IsReal(spec.dtype) || IsNarrowFloat(spec.dtype);
  return WriteFile(path, [&](std::ostream& file) {
    for (uint64_t at = 0; at < tensor.bytes.size() && file;) {
      const std::string text = FormatElement(spec, &tensor.bytes[at]);
      // Without a point it would read back as an integer.
      const bool add_point = is_float && text.find_first_not_of("-0123456789") == std::string::npos;
      at += spec.element_bytes();
      file << text << (add_point ? ".0" : "") << (at % spec.row_bytes() == 0 ? '\n' : separator);
    }
  });
}

}  // namespace lutd
