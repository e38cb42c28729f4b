// What a block keeps in its shared memory, and how it runs a tile from there.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/gather.h"
#include "kernels/interp.h"
#include "kernels/job.h"
#include "kernels/mailbox.h"
#include "kernels/pool.h"
#include "kernels/portable.h"
#include "kernels/shelf.h"
#include "kernels/table_ref.h"
#include "kernels/tile.h"

namespace lutd {

// The start of a block's shared memory. All the rest holds tables.
struct alignas(kStripeBytes) BlockState {
  LUTD_DEVICE std::byte* tables() { return reinterpret_cast<std::byte*>(this + 1); }

  Job job;
  uint32_t tile;
  bool posted;  // Whether the job came from the board, and not from the ring.
  uint8_t last_ticket;
  Tally source;  // Where the tile reads its table.
  uint64_t first_bad;
  std::array<uint64_t, kTallies> tallies;
  Shelf shelf;
  union alignas(kVectorBytes) {
    std::array<std::byte, kStageBytes> stage;
    Shelf next_shelf;
  };
};

// The room for tables in a block with this much shared memory.
constexpr uint32_t TableRoom(uint32_t shared_bytes) {
  return (shared_bytes - sizeof(BlockState)) / kStripeBytes * kStripeBytes;
}

// The thread that counts lookups: the last, which a small tile leaves idle.
template <class Block>
LUTD_DEVICE bool IsCounter(const Block& block) {
  return block.thread() == Block::kThreads - 1;
}

// The whole block runs `state.tile` of `state.job`. Making the `Work` starts to fetch its inputs,
// which are on their way while the block looks for the table.
template <class Work, class Block>
LUTD_DEVICE uint32_t RunTileAs(const Block& block, BlockState& state) {
  Work work(block, state.job, state.tile, state.stage.data());

  TableRef<Block> table(state.job.table.master);
  Tally source = kLookupsDeviceMemory;
  if (const Resident* resident = state.shelf.Find(state.job.table.id)) {
    table = TableRef<Block>(block, state.tables() + resident->offset, resident->span_log2);
    source = resident->span_log2 == 0 ? kLookupsPerSm : kLookupsCluster;
  }
  if (IsCounter(block)) state.source = source;
  const TileOutcome outcome = work.Run(table);
  if (outcome.first_bad != Completion::kNoBadIndex) AtomicMin(state.first_bad, outcome.first_bad);
  return outcome.lookups;
}

// Returns the number of lookups.
template <class Block>
LUTD_DEVICE uint32_t RunTile(const Block& block, BlockState& state) {
  const Operation operation = state.job.operation;
  if (operation == Operation::kGather) return RunTileAs<GatherTile<Block>>(block, state);
  if (operation == Operation::kPool) return RunTileAs<PoolTile<Block>>(block, state);
  return RunTileAs<InterpTile<Block>>(block, state);
}

}  // namespace lutd
