// How a table's rows are found and stored: by key, and in 8 or 4 bits.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lutd/dtype.h"
#include "lutd/tensor.h"

namespace lutd {

// A quantised table is a matrix of uint8, in PyTorch's row-wise layout. Each row has a code for
// each column, then a scale and a bias, and stands for the floats `scale * code + bias`. The
// numbers are those of `lutd.v1.Quantization`.
enum class Quantization : uint8_t {
  kNone,
  kInt8,  // The scale and the bias are float32.
  kInt4,  // They are float16. A byte has two codes, with the first in its low bits.
};

// "none", "int8" or "int4".
std::string_view NameOf(Quantization quantization);

// What a table has beside the dtype and the shape of its stored rows.
//
// A table's *data* is its rows, then its default row if it has one, then a key for each row if it
// has keys, with no padding.
struct Schema {
  bool has_keys() const { return key_dtype.has_value(); }

  std::optional<DType> key_dtype = std::nullopt;  // An integer type.
  bool has_default = false;                       // A row for absent keys. Only with keys.
  Quantization quantization = Quantization::kNone;

  bool operator==(const Schema&) const = default;
};

// In all three, `rows` describes the stored rows, without the default one. Sizes saturate.
uint64_t KeysOffset(const TensorSpec& rows, const Schema& schema);  // In the data.
uint64_t DataBytes(const TensorSpec& rows, const Schema& schema);
// The rows as a gather gives them: float32 if they are quantised.
TensorSpec DecodedSpec(const TensorSpec& rows, const Schema& schema);

}  // namespace lutd
