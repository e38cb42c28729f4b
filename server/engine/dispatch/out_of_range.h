// The error for an index or a point that the kernel found out of range.
#pragma once

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "server/engine/catalog/version.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/lookup_spec.h"

namespace lutd::engine {

// For a task that has run on `version`, and has a `first_bad`. The kernel reports only that
// position, so this reads the input there.
absl::Status OutOfRangeError(const LookupSpec& spec, const Task& task, const Version& version,
                             backend::Backend& backend);

}  // namespace lutd::engine
