// Runs the operations on the calling thread.
#pragma once

#include <cstdint>

#include "lutd/detail/launch/local_work.h"

namespace lutd::local {

// Returns what the operation reports, or `kNoBadIndex`.
uint64_t RunOnCpu(const detail::KeyedWork& keyed);

}  // namespace lutd::local
