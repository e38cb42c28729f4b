// What follows from a grid's axes: their ends, their spacing, and what counts as inside them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "lutd/detail/table/grid_ref.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd::resolve {

// The one axis of a table whose grid has none.
Axis RowNumbers(const TensorSpec& table);

// For a message: "axis 0", or "axis 'speed'".
std::string LabelOf(const Grid& grid, size_t axis);

// The first and the last position. The axis has one at least.
Range EndsOf(const Axis& axis);

bool Falls(const Axis& axis);

// The positions as the kernel takes them: rising, and on a logarithmic axis their logarithms.
Axis Straightened(const Axis& axis);

// Whether the grid has axes, and each takes coordinates from 0 to 1. For an axis with a shaper,
// that is the shaper's domain.
bool SpansZeroToOne(const Grid& grid);

// See AxisRef::log_error.
double LogErrorOf(const Axis& axis);

// `length` is the number of entries. A range must rise.
detail::EvenSpacing SpacingOf(const Range& range, uint64_t length);
detail::Extent ExtentOf(const Axis& axis, uint64_t length);

}  // namespace lutd::resolve
