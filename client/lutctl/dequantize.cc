#include "client/lutctl/dequantize.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "client/formats/numbers.h"
#include "common/macros.h"
#include "common/tensors.h"
#include "lutd/detail/quantized_row.h"

namespace lutd::lutctl {

absl::Status Dequantize(Tensor& rows, Quantization quantization) {
  if (quantization == Quantization::kNone) return absl::OkStatus();
  const bool is_int4 = quantization == Quantization::kInt4;
  const uint64_t row_bytes = rows.spec.shape.back();
  const uint64_t columns = detail::ColumnsOf(quantization, row_bytes);
  TensorSpec spec{DType::kFloat32, rows.spec.shape};
  spec.shape.back() = columns;
  LUTD_ASSIGN_OR_RETURN(Tensor floats, ReserveTensor(spec));
  floats.bytes.resize(spec.size_bytes());

  const DType trailer_dtype = is_int4 ? DType::kFloat16 : DType::kFloat32;
  const auto trailer_at = [&](uint64_t at) {
    return static_cast<float>(formats::Decode(trailer_dtype, &rows.bytes[at]).value);
  };
  std::byte* element = floats.bytes.data();
  for (uint64_t start = 0; start < rows.bytes.size(); start += row_bytes) {
    const float scale = trailer_at(start + row_bytes - detail::TrailerBytes(quantization));
    const float bias = trailer_at(start + row_bytes - SizeOf(trailer_dtype));
    for (uint64_t i = 0; i < columns; ++i, element += sizeof(float)) {
      const std::byte code = is_int4 ? (rows.bytes[start + i / 2] >> i % 2 * 4) & std::byte{15}
                                     : rows.bytes[start + i];
      const float value = std::fma(scale, static_cast<float>(code), bias);
      std::memcpy(element, &value, sizeof value);
    }
  }
  rows = std::move(floats);
  return absl::OkStatus();
}

}  // namespace lutd::lutctl
