// Turns packed rows into the floats that they stand for.
#pragma once

#include "absl/status/status.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd::lutctl {

// Gives what a gather of the rows would, bit for bit. Their last axis holds a row's bytes. Rows
// that are not quantised stay as they are.
absl::Status Dequantize(Tensor& rows, Quantization quantization);

}  // namespace lutd::lutctl
