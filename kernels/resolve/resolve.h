// From a lookup as a client words it, and its table, to the lookup that an operation takes.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "kernels/resolve/master.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/grid.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"

namespace lutd::resolve {

struct Resolved {
  // Without its addresses and its tiling. Its count is 0 if it does nothing, and saturates.
  detail::Lookup lookup;
  TensorSpec result;
  Part part = Part::kRows;
  // For a gather or a pool by key: its first step. `lookup` then has the keys' type for its input,
  // and the options for the row numbers that take their place.
  std::optional<detail::FindArgs> find = std::nullopt;
};

// Checks a lookup that has passed CheckShapes against its table. It reads no tensor's data.
absl::StatusOr<Resolved> Resolve(const LookupRequest& lookup, const TensorSpec& table,
                                 const Schema& schema, const Grid& grid);

}  // namespace lutd::resolve
