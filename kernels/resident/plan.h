// How the resident kernel will run a lookup: with which strategy, in which tiles, on which blocks.
// All of it is pure, so tests can ask for the plan on any chip without running anything.
#pragma once

#include <cstdint>

#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "lutd/detail/launch/tiling.h"

namespace lutd::resident {

// How the blocks reach a lookup's inputs and output.
enum class Access : uint8_t {
  kOverBus,  // They are in host memory, and the blocks on a GPU.
  kHost,     // They are in host memory, and the blocks are CPU threads.
  kDevice,   // They are in the device's own memory.
};

// A lookup whose sizes have been checked, and which has work to do.
struct Work {
  Lookup lookup;                     // Without its tiling.
  const TableDescriptor* table;      // The host's copy.
  const TableDescriptor* on_device;  // The kernel's.
  BagSizes bags = {};                // `longest` is needed only if the access is not `kOverBus`.
  Access access = Access::kOverBus;
};

// Where the lookup's table is just now.
struct Holders {
  BlockSet blocks;                // Those that hold it, or all if none does.
  uint32_t routed_span_log2 = 0;  // Of its copies; 0 if they cannot be routed through.
  // How many blocks, from the poller on, may have to wait for each other in a routed gather.
  uint32_t poller_group = 1;
};

// Whether the lookup would fill over 256 staged tiles. Below that, staged is as fast as streamed.
constexpr bool IsLarge(const Work& work) {
  constexpr uint64_t kFewTiles = 256;
  const Lookup& lookup = work.lookup;
  const uint64_t count = lookup.count;
  if (lookup.operation == Operation::kPool) {
    return work.bags.total > kFewTiles * kPoolChunk ||
           count * PacksPerRow(*work.table) > kFewTiles * kStagedPoolSlices;
  }
  const ItemSizes item = ItemSizesOf(*work.table, lookup);
  return count * item.input_bytes > kFewTiles * kMaxTileInputBytes ||
         count * item.output_bytes > kFewTiles * kMaxTileOutputBytes;
}

constexpr Strategy ChooseStrategy(const Work& work, bool can_route) {
  if (work.access == Access::kOverBus || !IsLarge(work) ||
      !CanStream(*work.table, work.lookup, work.bags)) {
    return Strategy::kStaged;
  }
  // CPU threads would gain nothing from routing, and only wait for each other.
  const bool routes = can_route && work.access == Access::kDevice &&
                      work.lookup.operation == Operation::kGather &&
                      CanRoute(work.table->row_bytes);
  return routes ? Strategy::kRouted : Strategy::kStreamed;
}

// The first block that may take part. Every job passes through the poller, so a streamed job, whose
// turns are long, keeps off it. A long staged pool, whose turns have no bound, also keeps off the
// blocks that the poller waits for.
constexpr uint32_t FirstEligibleBlock(const Work& work, Strategy strategy, const Holders& holders) {
  static_assert(kPoller == 0);
  constexpr uint64_t kLongPoolIndices = 1 << 16;
  if (strategy == Strategy::kStreamed) return 1;
  return work.bags.total > kLongPoolIndices ? holders.poller_group : 0;
}

struct JobPlan {
  Job job;              // All but its ticket and its stamp.
  uint32_t next_block;  // For the next plan.
};

// Blocks are chosen round robin, starting from `next_block`.
constexpr JobPlan PlanJob(const Work& work, const Holders& holders, uint32_t next_block) {
  const Strategy strategy = ChooseStrategy(work, holders.routed_span_log2 != 0);
  Job job{};
  job.table = work.on_device;
  job.lookup = work.lookup;
  job.lookup.tiling =
      CutIntoTiles(*work.table, work.lookup, strategy, work.bags, holders.routed_span_log2);
  const uint32_t tiles = job.lookup.tiling.tiles;

  // At most one block for each tile, since a job lasts until each of its blocks has looked at it.
  const uint32_t wanted = strategy == Strategy::kRouted ? 0 : tiles;
  const uint32_t first = FirstEligibleBlock(work, strategy, holders);
  uint32_t chosen = 0;
  for (uint32_t looks = 0; looks < kMaxBlocks && chosen < wanted; ++looks) {
    const uint32_t block = next_block++ % kMaxBlocks;
    if (!holders.blocks.Contains(block) || block < first) continue;
    job.blocks.Add(block, 1);
    ++chosen;
  }
  // A routed job takes all holders. So does a job whose holders all lie below `first`.
  if (chosen == 0) job.blocks = holders.blocks;

  if (strategy == Strategy::kStaged && tiles == 1 && job.blocks.Contains(kPoller) &&
      job.lookup.operation != Operation::kPool) {
    job.early_bytes = job.lookup.count * ItemSizesOf(*work.table, job.lookup).input_bytes;
  }
  return {job, next_block};
}

}  // namespace lutd::resident
