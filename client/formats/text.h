// Tensors as text.
#pragma once

#include <cstdint>
#include <ostream>

#include "lutd/tensor.h"

namespace lutd {

// Prints the tensor's elements in order, as `rows` lines of equal length, with spaces between them.
// Numbers take the fewest digits that read back exactly, bools are 0 or 1, and records are in hex.
void PrintRows(const TensorView& tensor, uint64_t rows, std::ostream& out);

}  // namespace lutd
