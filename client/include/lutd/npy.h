// NumPy's .npy files.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd {

// Reads formats 1 to 3, in either byte order and either memory order. Structs, strings and any
// other type that lutd has no dtype for become records, byte for byte. Object arrays are refused.
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path);

// NumPy has no bfloat16 or float8, so those are widened to float32, exactly. A record without a
// description that NumPy could read is written as raw bytes, of NumPy's type `V`.
absl::Status WriteNpy(const std::filesystem::path& path, const TensorView& tensor);

}  // namespace lutd
