// What follows from a grid's axes: their ends, their spacing, and what counts as inside them.
#pragma once

#include <cstdint>

#include "kernels/resident/master.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd::engine {

// The one axis of a table whose grid has none.
Axis RowNumbers(const TensorSpec& table);

// The first and the last position. The axis has one at least.
Range EndsOf(const Axis& axis);

// Whether the grid has axes, and each takes coordinates from 0 to 1. For an axis with a shaper,
// that is the shaper's domain.
bool SpansZeroToOne(const Grid& grid);

// `length` is the number of entries.
resident::EvenSpacing SpacingOf(const Range& range, uint64_t length);
resident::Extent ExtentOf(const Range& range, uint64_t length);
resident::Extent ExtentOf(const Axis& axis, uint64_t length);

}  // namespace lutd::engine
