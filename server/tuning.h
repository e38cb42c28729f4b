// Settings of the whole process that suit a gRPC server.
#pragma once

#include <malloc.h>

#include "absl/synchronization/mutex.h"
#include "common/sizes.h"

namespace lutd::server {

// Before there is a second thread.
inline void TuneForServing() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  // Each arena keeps its own freed memory, and threads come and go with the load.
  mallopt(M_ARENA_MAX, 2);
  // Messages then reuse their memory. Faulting in fresh pages costs more than copying to them.
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
  // NOLINTEND(concurrency-mt-unsafe)

  // Debian's Abseil would look up each of gRPC's locks in one graph, under one lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace lutd::server
