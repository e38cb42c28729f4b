// From a lookup as a client words it, and its table, to the work that the planner takes.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/resident/plan.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "server/engine/catalog/version.h"

namespace lutd::engine {

inline constexpr uint64_t kMaxJobItems = uint64_t{1} << 31;

struct ResolvedLookup {
  resident::Work work;  // Without the addresses of its buffers. Its count is 0 if it does nothing.
  TensorSpec result;
  Part part;
  std::optional<resident::Work> find;  // For a lookup by key. Its output is the input of `work`.
  // From the table. So that no work is free, each bag counts as a row or more, and each row as a
  // byte or more.
  uint64_t read_bytes = 0;
};

// Checks a lookup that has passed CheckLookup against its table. The work means nothing if its
// input has over `kMaxJobItems` elements.
absl::StatusOr<ResolvedLookup> Resolve(const LookupRequest& lookup, const Version& version,
                                       resident::Access access);

}  // namespace lutd::engine
