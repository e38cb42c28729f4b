#include "lutd/tensor.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/sizes.h"

namespace lutd {

uint64_t TensorSpec::elements() const {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, SaturatingMultiply);
}

uint64_t TensorSpec::element_bytes() const {
  return dtype == DType::kRecord ? record.size_bytes : SizeOf(dtype);
}

uint64_t TensorSpec::row_bytes() const {
  if (shape.empty()) return element_bytes();
  return std::accumulate(shape.begin() + 1, shape.end(), element_bytes(), SaturatingMultiply);
}

uint64_t TensorSpec::size_bytes() const { return SaturatingMultiply(elements(), element_bytes()); }

std::string ToString(const TensorSpec& spec) {
  std::string text(NameOf(spec.dtype));
  if (spec.dtype == DType::kRecord) text += std::to_string(spec.record.size_bytes);
  return absl::StrCat(text, "[", absl::StrJoin(spec.shape, ", "), "]");
}

}  // namespace lutd
