#include "lutd/npy.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>

#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/npy_header.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/reserve_tensor.h"
#include "common/sizes.h"

namespace lutd::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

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
  std::string header = FormatNpyHeader(spec);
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
