// How a server of large messages wants glibc's allocator.
#pragma once

#include <malloc.h>

#include "lutd/detail/sizes.h"

namespace lutd {

// Before there is a second thread.
inline void TuneAllocator() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  // Each arena keeps its own freed memory, and threads come and go with the load.
  mallopt(M_ARENA_MAX, 2);
  // Messages then reuse their memory. Faulting in fresh pages costs more than copying to them.
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace lutd
