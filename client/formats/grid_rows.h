// Putting rows that carry their coordinates into the order of a grid.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/lines.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd::formats {

struct GridRows {
  Grid grid;
  Shape shape;
  std::vector<uint64_t> order;  // For each point of the grid, in row-major order, its row.
};

// `coordinates[axis][row]` is finite. Each point of the grid that they span needs exactly one row.
absl::StatusOr<GridRows> SortIntoGrid(const std::vector<std::vector<double>>& coordinates,
                                      std::span<const Line> rows);

}  // namespace lutd::formats
