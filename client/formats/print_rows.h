// Prints tensors for people to read.
#pragma once

#include <cstdint>
#include <ostream>

#include "lutd/tensor.h"

namespace lutd::formats {

// Prints the tensor's elements in order, as `rows` lines of equal length, with spaces between them.
// A struct gives each of its fields, a string is in quotes, and other records are in hex.
// Each line starts with its key, if there are `keys`.
void PrintRows(const TensorView& tensor, uint64_t rows, std::ostream& out,
               const Tensor* keys = nullptr);

}  // namespace lutd::formats
