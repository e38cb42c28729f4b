// The checks on a lookup that need no table.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "lutd/lookup.h"

namespace lutd {

inline const std::string& TableOf(const LookupRequest& lookup) {
  return std::visit([](const auto& any) -> const std::string& { return any.table; }, lookup);
}

absl::Status CheckLookup(const LookupRequest& lookup);

// INVALID_ARGUMENT unless interp can compute with the dtype. `what` is a noun phrase: "the table".
absl::Status CheckNumeric(std::string_view what, DType dtype);

// The bags of a pool that has passed CheckLookup.
uint64_t BagCount(const PoolRequest& pool);
// The position of the bag's first index. The bag past the last starts at the end.
uint64_t BagStart(const PoolRequest& pool, uint64_t bag);

}  // namespace lutd
