// What an interp must give, worked out in the plainest way and in long doubles.
#pragma once

#include <gtest/gtest.h>

#include <array>

#include "absl/status/statusor.h"
#include "lutd/grid.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "tests/support/random.h"

namespace lutd::test {

inline constexpr std::array kMethods = {InterpMethod::kLinear, InterpMethod::kNearest,
                                        InterpMethod::kTetrahedral};
inline constexpr std::array kOutsides = {Outside::kRaise, Outside::kClamp, Outside::kNan,
                                         Outside::kExtrapolate};

// From about 0 to about 100, or the other way.
Axis RandomAxis(Random& random, uint64_t length);
DType AnyNumberType(Random& random);

// Whether `actual` is the right result, within the tolerance that docs/api.md states, or the right
// error. The shapes are valid, and the request sets `scale_points` if the grid demands that.
testing::AssertionResult IsInterpOf(const absl::StatusOr<Tensor>& actual, const Tensor& table,
                                    const Grid& grid, const InterpRequest& interp);

}  // namespace lutd::test
