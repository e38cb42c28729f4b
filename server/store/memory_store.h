// The store that forgets everything when the daemon ends.
#pragma once

#include <cstdint>
#include <memory>

#include "common/sizes.h"
#include "server/store/store.h"

namespace lutd::store {

// Starts empty, at generation 0, with a fresh catalog id. It copies no data, but keeps the masters
// alive in device memory. Replaced versions take up `max_replaced_bytes` there at most.
std::unique_ptr<Store> MakeMemoryStore(uint32_t keep_versions = 1,
                                       uint64_t max_replaced_bytes = 512 * kMiB);

}  // namespace lutd::store
