#include "client/formats/text.h"

#include <string>

#include "absl/strings/escaping.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "common/numbers.h"

namespace lutd::formats {
namespace {

// Formats a complex number as Python reads it: 1.5-2j.
template <class T>
std::string FormatComplex(const std::byte* element) {
  const std::string imaginary = Shortest(Load<T>(element + sizeof(T)));
  return Shortest(Load<T>(element)) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
}

}  // namespace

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

}  // namespace lutd::formats
