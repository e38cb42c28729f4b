// Checks of a table's schema, and the quantising of its rows.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd {

// `rows` has passed CheckTableSpec.
absl::Status CheckSchema(const TensorSpec& rows, const Schema& schema);
absl::Status CheckDataLength(const TensorSpec& rows, const Schema& schema, uint64_t given_bytes);

// Packs floats of 16 to 64 bits, whose last axis holds the columns of a row.
absl::StatusOr<Tensor> Quantize(const TensorView& floats, Quantization quantization);

}  // namespace lutd
