#include "common/schemas.h"

#include <cstring>
#include <string>
#include <vector>

#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"
#include "common/tensors.h"
#include "lutd/detail/quantized_row.h"
#include "lutd/limits.h"

namespace lutd {
namespace {

float FloatAt(DType dtype, const std::byte* element) {
  if (IsNarrowFloat(dtype)) return Widen(dtype, element);
  const auto load = [&](auto value) {
    std::memcpy(&value, element, sizeof value);
    return static_cast<float>(value);
  };
  return dtype == DType::kFloat32 ? load(float{}) : load(double{});
}

}  // namespace

uint64_t KeysOffset(const TensorSpec& rows, const Schema& schema) {
  return SaturatingAdd(rows.size_bytes(), schema.has_default ? rows.row_bytes() : 0);
}

uint64_t DataBytes(const TensorSpec& rows, const Schema& schema) {
  if (!schema.key_dtype || rows.shape.empty()) return KeysOffset(rows, schema);
  return SaturatingAdd(KeysOffset(rows, schema),
                       SaturatingMultiply(rows.shape[0], SizeOf(*schema.key_dtype)));
}

TensorSpec DecodedSpec(const TensorSpec& rows, const Schema& schema) {
  if (schema.quantization == Quantization::kNone) return rows;
  return {DType::kFloat32,
          {rows.shape[0], detail::ColumnsOf(schema.quantization, rows.row_bytes())}};
}

absl::Status CheckSchema(const TensorSpec& rows, const Schema& schema) {
  if (schema.key_dtype) {
    LUTD_RETURN_IF_ERROR(CheckIntegers("keys", {*schema.key_dtype, {rows.shape[0]}}));
    LUTD_RETURN_IF_ERROR(CheckLimit("the number of keys", rows.shape[0], kMaxKeys));
  } else if (schema.has_default) {
    return Invalid("a default row is for absent keys, and there are no keys");
  }
  if (schema.quantization == Quantization::kNone) return absl::OkStatus();
  const uint32_t trailer_bytes = detail::TrailerBytes(schema.quantization);
  if (rows.dtype != DType::kUint8 || rows.shape.size() != 2 || rows.shape[1] <= trailer_bytes) {
    return Invalid("packed ", std::string(NameOf(schema.quantization)),
                   " rows are a matrix of uint8 with over ", trailer_bytes,
                   " columns, and these are ", ToString(rows));
  }
  return CheckLimit("the size of a row as floats", DecodedSpec(rows, schema).row_bytes(),
                    kMaxRowBytes);
}

absl::Status CheckDataLength(const TensorSpec& rows, const Schema& schema, uint64_t given_bytes) {
  if (!schema.has_keys()) return CheckLength(rows, given_bytes);
  if (given_bytes == DataBytes(rows, schema)) return absl::OkStatus();
  return Invalid(ToString(rows), " with its keys", schema.has_default ? " and default row" : "",
                 " takes ", DataBytes(rows, schema), " bytes, but ", given_bytes, " were given");
}

absl::StatusOr<Tensor> Quantize(const TensorView& floats, Quantization quantization) {
  LUTD_RETURN_IF_ERROR(CheckTensor(floats));
  const TensorSpec& spec = floats.spec;
  const uint64_t columns = spec.shape.empty() ? 0 : spec.shape.back();
  if (!IsReal(spec.dtype) || columns == 0) {
    return Invalid("only rows of floats of 16 to 64 bits can be quantised, and these are ",
                   ToString(spec));
  }
  if (columns % detail::CodesPerByte(quantization) != 0) {
    return Invalid("int4 needs an even number of columns, and there are ", columns);
  }
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of a row as floats",
                                  SaturatingMultiply(columns, sizeof(float)), kMaxRowBytes));
  TensorSpec packed_spec{DType::kUint8, spec.shape};
  const uint64_t row_bytes = packed_spec.shape.back() =
      detail::PackedRowBytes(quantization, columns);
  LUTD_ASSIGN_OR_RETURN(Tensor packed, ReserveTensor(std::move(packed_spec)));
  packed.bytes.resize(packed.spec.size_bytes());

  std::vector<float> values(columns);
  const std::byte* element = floats.bytes.data();
  for (uint64_t row = 0; row < spec.elements() / columns; ++row) {
    for (float& value : values) {
      value = FloatAt(spec.dtype, element);
      element += SizeOf(spec.dtype);
    }
    if (!detail::QuantizeRow(quantization, values, {&packed.bytes[row * row_bytes], row_bytes})) {
      return Invalid("row ", row, " cannot be quantised: it has a NaN, an infinity, or a value ",
                     "too large for ",
                     quantization == Quantization::kInt4 ? "int4's float16" : "int8's float32",
                     " scale and bias");
    }
  }
  return packed;
}

}  // namespace lutd
