// Which of a job's tiles a block takes in one turn.
//
// Between two turns a block looks for other work, so a turn's length bounds how long a small job
// waits behind a large one.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lutd/detail/lookup/lookup.h"

namespace lutd::detail {

struct TileRun {
  uint32_t first;
  uint32_t count;  // May be 0.
  bool is_last;    // Whether the block leaves the job after it.
};

// The run that goes with the job's claim number `claim`, whichever block makes it. A claim takes
// some microseconds, so runs start long. They shrink towards the end, so that all blocks finish
// together. They go from the job's end to its start, because a partial tile is slow.
constexpr TileRun ClaimedRun(const Job& job, uint32_t claim) {
  uint32_t left = job.tiles;
  for (uint32_t count = job.longest_run; count > 1; count /= 4) {
    const uint32_t kept_back = std::min(left, job.members * (count - 1));
    const uint32_t claims = (left - kept_back) / count;
    if (claim < claims) return {left - (claim + 1) * count, count, false};
    left -= claims * count;
    claim -= claims;
  }
  if (claim >= left) return {0, 0, true};
  return {left - claim - 1, 1, claim + 1 == left};
}

// The blocks of one copy run a routed job in step, as a team. Each team has an equal part of the
// job, so its blocks agree on every run without a word between them.
constexpr TileRun TeamRun(const Job& job, uint32_t block, uint32_t turn) {
  const uint32_t teams = job.members >> job.gather.span_log2;
  const uint32_t team = job.crew.CountBelow(block) >> job.gather.span_log2;
  const uint32_t first = job.tiles * team / teams + turn * job.longest_run;
  const uint32_t left = job.tiles * (team + 1) / teams - first;
  return {first, std::min<uint32_t>(left, job.longest_run), left <= job.longest_run};
}

}  // namespace lutd::detail
