// Which of a point's coordinates goes with which axis of the grid.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/grid.h"

namespace lutd::resolve {

using Shifts = decltype(detail::InterpArgs::shifts);

// `names` are an interp's `coordinates`. On a grid of several axes, there are none or one for each.
absl::StatusOr<Shifts> MatchCoordinates(std::span<const std::string> names, const Grid& grid);

}  // namespace lutd::resolve
