// Settings of the whole process that suit a gRPC server.
#pragma once

#include <malloc.h>

#include "absl/synchronization/mutex.h"
#include "common/sizes.h"

namespace lutd::server {

// To be called before a second thread starts.
inline void TuneForServing() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  // Few arenas waste less: each keeps its own freed memory, and threads come and go with the load.
  mallopt(M_ARENA_MAX, 2);
  // Keeps freed memory for later messages. Faulting in fresh pages costs more than copying to them.
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
  // NOLINTEND(concurrency-mt-unsafe)

  // Debian's Abseil detects deadlocks by default, which makes all of gRPC's mutexes share one lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace lutd::server
