// What a block keeps in its shared memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "lutd/detail/arch/portable.h"
#include "lutd/detail/gather/exchange.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::resident {

// The start of a block's shared memory. All the rest holds tables.
struct alignas(kStripeBytes) BlockState : LoadedJob {
  LUTD_DEVICE std::byte* tables() { return reinterpret_cast<std::byte*>(this + 1); }
  LUTD_DEVICE std::byte* exchange() { return tables() + kExchangeExtraBytes - kExchangeBytes; }
  // Where a result waits to go in a parcel. Its job's input leaves that much of the stage free.
  LUTD_DEVICE std::byte* parcel() { return stage.data() + kMaxTileInputBytes - Parcel::kBytes; }

  TileRun run;
  bool posted;  // Whether the job came from the board, and not from the ring.
  // Of the last short and the last long job that had a turn, counted within their kind.
  std::array<uint8_t, 2> last_tickets;
  uint8_t short_turns;    // Since the last long one.
  Counter source;         // Where the run reads its table.
  uint32_t routed_turns;  // That the block has taken at the one routed job in flight.
  uint64_t joined;  // A bit for each ticket whose job the block has claimed from and not left.
  uint64_t first_bad;
  uint32_t lookups;        // In the run.
  uint32_t ring_position;  // Of the next job, in the poller.
  std::array<uint64_t, kCounters> counters;
  std::array<ExchangeBarriers, kExchangeWarps> barriers;
  Shelf shelf;
  // Comes last, because the exchange overlaps it. It is aligned because a copy that straddles two
  // lines of shared memory reads the bus twice.
  union alignas(kStripeBytes) {
    std::array<std::byte, kStageBytes> stage;
    Shelf next_shelf;
    std::array<LoadedJob, kMaxJobsTogether - 1> followers;
  };
};

// The bytes that are left for tables in a block with this much shared memory.
constexpr uint32_t TableCapacity(uint32_t shared_bytes) {
  return (shared_bytes - sizeof(BlockState)) / kStripeBytes * kStripeBytes;
}

}  // namespace lutd::resident
