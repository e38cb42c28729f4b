// NumPy's .npy files: a header, and then the array's bytes.
#include "lutd/npy.h"

#include <fstream>
#include <utility>
#include <vector>

#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/npy_header.h"
#include "client/formats/numpy_types.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/tensors.h"
#include "lutd/limits.h"

namespace lutd::formats {
namespace {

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
    file << FormatNpyHeader(tensor.spec);
    file.write(reinterpret_cast<const char*>(tensor.bytes.data()),
               static_cast<std::streamsize>(tensor.bytes.size()));
  });
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::istream& file, uint64_t max_reserved_bytes) {
  const absl::StatusOr<NpyHeader> read = ReadNpyHeader(file);
  if (absl::IsUnimplemented(read.status())) return Invalid(read.status().message());
  LUTD_RETURN_IF_ERROR(read.status());
  const NpyHeader& header = *read;
  LUTD_RETURN_IF_ERROR(CheckLimit("the rank", header.spec.shape.size(), kMaxRank));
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
  if (header.big_endian) SwapBytes(tensor.spec.dtype, tensor.bytes);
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
