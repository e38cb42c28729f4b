// From a grid as clients give it to the bytes that the kernel reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd::resolve {

// `table` has passed CheckTableSpec.
absl::Status CheckGrid(const TensorSpec& table, const Grid& grid);

// How many knots and shaper values it has.
uint64_t CountNumbers(const Grid& grid);

// A GridRef and its numbers, for a grid that has passed CheckGrid.
std::vector<std::byte> PackGrid(const TensorSpec& table, const Grid& grid);

}  // namespace lutd::resolve
