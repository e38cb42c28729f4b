// What a pool must give, worked out in the plainest way and in long doubles.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "tests/support/random.h"

namespace lutd::test {

// For tensors of integers, and of floats of 16 to 64 bits.
long double ValueAt(const TensorView& tensor, uint64_t i);
std::vector<long double> ValuesOf(const TensorView& tensor);
Tensor TensorOf(TensorSpec spec, const std::vector<double>& values);
long double Rounded(DType dtype, double value);

long double Largest(DType integer);

// Floats from `low` to `high`; integers too, as far as their type reaches.
Tensor RandomNumbers(Random& random, TensorSpec spec, double low, double high);

// An exact value, and how far arithmetic may stray from it before the last rounding.
struct Approximate {
  long double value;
  long double slack;
};

// The request is valid. The slack is the tolerance that docs/api.md states.
std::vector<Approximate> ReferencePool(const Tensor& table, const PoolRequest& pool);

testing::AssertionResult Close(const Tensor& actual, const std::vector<Approximate>& expected);

}  // namespace lutd::test
