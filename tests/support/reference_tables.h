// Tables with keys or quantised rows, worked out in the plainest way.
#pragma once

#include <cstdint>

#include "lutd/schema.h"
#include "lutd/tensor.h"
#include "tests/support/random.h"

namespace lutd::test {

// Different keys from all of the type's range, in no order. Among the first are its ends, 0 and -1.
Tensor RandomKeys(Random& random, DType type, uint64_t count);

// Draws from `keys`, and cuts or extends each to `type`, which may change its value. One in
// `absent_one_in` also has a bit flipped; with 0, none has.
Tensor DrawKeys(Random& random, const Tensor& keys, DType type, uint64_t count,
                uint64_t absent_one_in);

// The int32 position in `keys` of each wanted value, or `absent`.
Tensor ReferenceFind(const Tensor& keys, const Tensor& wanted, int32_t absent = -1);

// Packed rows of random codes, scales and biases.
Tensor RandomPacked(Random& random, Quantization quantization, uint64_t rows, uint64_t columns);

// The float32 values of packed rows, or of a float8 table.
Tensor ReferenceUnpack(const Tensor& packed, Quantization quantization);
Tensor ReferenceWiden(const Tensor& float8);

}  // namespace lutd::test
