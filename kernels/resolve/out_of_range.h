// The error for an index or a point that an operation found out of range, or for an absent key.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/grid.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd::resolve {

// Copies from where a lookup's input is, which may be on a GPU.
using InputReader = absl::FunctionRef<absl::Status(std::span<std::byte> to, const std::byte* from)>;

// An operation reports only the position `first_bad`, so this reads the input there. The error
// counts positions from `first_position`.
absl::Status OutOfRangeError(const detail::Lookup& lookup, uint64_t first_bad,
                             uint64_t first_position, const TensorSpec& table, const Schema& schema,
                             const Grid& grid, InputReader read);

}  // namespace lutd::resolve
