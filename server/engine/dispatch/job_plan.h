// From a lookup and its table to a job.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "server/engine/catalog/version.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/lookup_spec.h"

namespace lutd::engine {

inline constexpr uint64_t kMaxJobItems = uint64_t{1} << 31;

struct JobPlan {
  Task task;  // Without its addresses. It has no tiles if there is nothing to do.
  TensorSpec result;
  uint64_t read_bytes = 0;  // From the table.
};

// Checks a lookup that has passed CheckLookup against its table. The job means nothing if its input
// has over `kMaxJobItems` elements.
absl::StatusOr<JobPlan> PlanJob(const LookupRequest& lookup, const Version& version, Memory memory,
                                const backend::Device& device);

}  // namespace lutd::engine
