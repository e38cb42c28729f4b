// The store that forgets everything when the daemon ends.
#pragma once

#include <cstdint>
#include <memory>

#include "common/sizes.h"
#include "server/store/store.h"

namespace lutd::store {

// Starts empty, at generation 0, with a fresh catalog id. It keeps versions by keeping their
// masters alive in device memory. Versions that differ little share one master, and have the rest
// of their chunks in host memory. Replaced and deleted versions take up `max_replaced_bytes` at
// most.
std::unique_ptr<Store> MakeMemoryStore(const Retention& retention = {.versions = 1, .deleted = {}},
                                       uint64_t max_replaced_bytes = 512 * kMiB);

}  // namespace lutd::store
