// How many CPUs the calling thread's new threads could keep busy.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <sstream>
#include <string>

#include "common/read_file.h"
#include "common/sizes.h"

namespace lutd::lane::client {

// Goes by the thread's affinity, and by the quota of the process's container.
inline uint64_t UsableCpus() {
  static std::atomic<uint64_t> quota = 0;  // No lock guards it, since a fork might find that held.
  if (quota == 0) {
    // The time that it may use in each period, or "max", and then the period.
    std::istringstream text(ReadSmallFile("/sys/fs/cgroup/cpu.max").value_or(""));
    uint64_t time = 0;
    uint64_t period = 0;
    quota = text >> time >> period && period != 0 ? CeilDiv(time, period) : UINT64_MAX;
  }
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::min<uint64_t>(quota, is_known ? CPU_COUNT(&allowed) : CPU_SETSIZE);
}

}  // namespace lutd::lane::client
