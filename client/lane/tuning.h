// The sizes by which a pipeline cuts a batch and shares it out. Each counts inputs and results.
#pragma once

#include <cstdint>

#include "common/sizes.h"

namespace lutd::lane::client {

struct Tuning {
  // A batch that copies no more goes as one request, since each request costs a round trip.
  uint64_t whole_bytes = 512 * kKiB;
  // A thread's first copy and last copy overlap nothing, so each gets at least this many pieces,
  uint64_t pieces_per_thread = 4;
  // unless the lookup of one would then be mostly latency.
  uint64_t min_piece_bytes = 256 * kKiB;
  // Two pieces stay in a core's cache. It must be at most `Session::kMaxPieceBytes`.
  uint64_t max_piece_bytes = 1 * kMiB;
  // Enough work to repay starting a thread, and waking the daemon's.
  uint64_t bytes_per_thread = 2 * kMiB;
  // With the caller's. More would only wait for the bus.
  uint64_t max_threads = 8;
  // The daemon spins a thread for each busy lane. 0 leaves the number of CPUs out of account.
  uint64_t cpus_per_thread = 2;
};

inline Tuning tuning;  // Tests change it while no call is under way.

}  // namespace lutd::lane::client
