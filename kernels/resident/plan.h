// How the resident kernel will run a lookup: with which strategy, in which tiles and jobs, on which
// blocks. All of it is pure, so tests can ask for the plan on any chip without running anything.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "kernels/resident/cost.h"
#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "kernels/resident/parcel.h"
#include "kernels/resident/work.h"
#include "lutd/detail/keys/key_index.h"
#include "lutd/detail/launch/tiling.h"
#include "lutd/detail/launch/tuner.h"

namespace lutd::resident {

// A small lookup or a reload waits for one turn. A cancellation or a stop waits for the jobs in
// flight. Shorter ones would cost throughput: a turn takes 4 µs to start, and a job 30 µs.
inline constexpr Nanoseconds kMaxTurnTime = 500'000;
inline constexpr Nanoseconds kMaxJobTime = 4'000'000;
// A lookup that one block could do in this time is *short*. Others make way for it.
inline constexpr Nanoseconds kMaxShortTime = 50'000;

// Where the lookup's table is just now.
struct Holders {
  BlockSet blocks;                // Those that hold it, or all if none does.
  uint32_t routed_span_log2 = 0;  // Of its copies; 0 if they cannot be routed through.
  BlockSet others = {};           // The rest of the kernel's blocks.
};

// Other blocks join in if the holders would have more tiles than this each.
inline constexpr uint32_t kMaxTilesPerHolder = 4;

// With 4-byte rows, an SM routes about this many times as fast as it reads L2.
inline constexpr uint32_t kRoutingGain = 4;

// Whether a gather is better routed on the holders than streamed on its part of all blocks, which
// it shares among so many callers.
constexpr bool IsWorthRouting(const Holders& holders, uint32_t callers) {
  return holders.routed_span_log2 != 0 && holders.blocks.size() * kRoutingGain * callers >
                                              holders.blocks.With(holders.others).size();
}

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

// The size of the whole lookup, as Tiling counts that of a tile.
constexpr uint64_t SizeOf(const Work& work) {
  const uint64_t count = work.lookup.count;
  if (work.lookup.operation == Operation::kPool) return count;
  return count * ItemSizesOf(*work.table, work.lookup).output_bytes;
}

constexpr bool IsShort(const Work& work) {
  if (IsLarge(work)) return false;
  if (work.lookup.operation != Operation::kPool) {
    return TimeOf(work, Strategy::kStaged, SizeOf(work)) <= kMaxShortTime;
  }
  if (work.listed.empty()) {
    const Tiling tiling = CutIntoTiles(*work.table, work.lookup, Strategy::kStaged, work.bags);
    return tiling.tiles * TimeOf(work, Strategy::kStaged, tiling.tile_size) <= kMaxShortTime;
  }
  Nanoseconds time = 0;
  for (const PoolTile& tile : work.listed) time += TimeOf(*work.table, tile);
  return time * ColumnTiles(*work.table) <= kMaxShortTime;
}

// As CutIntoTiles, but with no tile and no run that is too long for a turn.
constexpr Tiling CutIntoTurns(const Work& work, Strategy strategy, uint32_t span_log2) {
  Tiling tiling = CutIntoTiles(*work.table, work.lookup, strategy, work.bags, span_log2);
  if (!work.listed.empty()) {
    tiling.listed = work.listed.data();
    tiling.tiles = work.listed.size() * ColumnTiles(*work.table);
    return tiling;
  }
  const bool is_pool = work.lookup.operation == Operation::kPool;
  if (strategy == Strategy::kStaged && work.lookup.operation != Operation::kInterp) return tiling;

  const auto time = [&] { return TimeOf(work, strategy, tiling.tile_size >> tiling.span_log2); };
  // Only a staged interp and a streamed pool can have such tiles.
  for (const uint32_t unit = is_pool ? 1 : kVectorBytes; time() > kMaxTurnTime;) {
    tiling.tile_size = RoundUp(tiling.tile_size / 2, unit);
    tiling.tiles = CeilDiv<uint64_t>(SizeOf(work), tiling.tile_size);
  }
  tiling.longest_run =
      static_cast<uint8_t>(std::min<double>(tiling.longest_run, kMaxTurnTime / time()));
  return tiling;
}

// How many of the tiles from `first` on make a job that `blocks` blocks do in `time`. It is at
// least one for each block.
constexpr uint32_t TilesInTime(const Work& work, const Tiling& tiling, uint32_t first,
                               uint32_t blocks, Nanoseconds time) {
  const uint32_t left = tiling.tiles - first;
  if (left <= blocks) return left;
  const Nanoseconds on_bus = work.access != Access::kOverBus
                                 ? 0
                                 : std::max(tiling.tile_size, kMaxTileInputBytes) * kBusByteTime;
  const auto share_of = [&](Nanoseconds one_block) { return std::max(one_block / blocks, on_bus); };
  double tiles = 0;
  if (work.listed.empty()) {
    tiles = time / share_of(TimeOf(work, tiling.strategy, tiling.tile_size));
  } else {
    const uint32_t columns = ColumnTiles(*work.table);
    for (const PoolTile& tile : work.listed.subspan(first / columns)) {
      const Nanoseconds each = share_of(TimeOf(*work.table, tile));
      tiles += std::min<double>(columns, time / each);
      time -= columns * each;
      if (time <= 0) break;
    }
  }
  auto count = static_cast<uint32_t>(std::clamp<double>(tiles, blocks, left));
  // The next job may be routed over another span, or not at all. It must start at a tile even so.
  if (ChooseStrategy(work, /*can_route=*/true) == Strategy::kRouted) {
    const uint32_t unit = kItemsOfWholeTiles * tiling.row_bytes / tiling.tile_size;
    if (count < left) count = std::max(count / unit * unit, RoundUp(blocks, unit));
  }
  return std::min(count, left);
}

// Whether the result of any lookup but a pool can return in a Parcel.
constexpr bool FitsParcel(const Work& work) {
  const uint64_t input_bytes =
      uint64_t{work.lookup.count} * ItemSizesOf(*work.table, work.lookup).input_bytes;
  return work.is_output_in_host && work.table->row_bytes != 0 && SizeOf(work) <= Parcel::kBytes &&
         input_bytes <= kMaxTileInputBytes - Parcel::kBytes;
}

// What a plan leaves for the next one.
struct PlanState {
  uint64_t done = 0;        // Of the lookup: its tiles so far, times their size.
  uint32_t next_block = 0;  // Blocks are chosen round robin, starting here.
};

struct JobPlan {
  Job job;  // All but its ticket and its stamp.
  PlanState next;
  bool is_last;
};

// The next job of a lookup, which is to take no longer than `time`.
constexpr JobPlan PlanJob(const Work& work, const Holders& holders, PlanState state, bool is_short,
                          Nanoseconds time = kMaxJobTime) {
  const Strategy strategy = ChooseStrategy(work, holders.routed_span_log2 != 0);
  Job job{};
  job.table = work.on_device;
  job.lookup = work.lookup;
  Tiling& tiling = job.lookup.tiling = CutIntoTurns(work, strategy, holders.routed_span_log2);
  tiling.is_smooth = work.is_smooth;
  job.first_tile = state.done == 0 ? 0 : state.done / tiling.tile_size;
  const uint32_t left = tiling.tiles - job.first_tile;

  // At most one block for each tile, since a job lasts until each of its blocks has looked at it.
  // Every job passes through the poller, so long ones keep off it.
  const auto choose_from = [&](const BlockSet& blocks) {
    for (uint32_t looks = 0; looks < kMaxBlocks && job.block_count < left; ++looks) {
      const uint32_t block = state.next_block++ % kMaxBlocks;
      if (!blocks.Contains(block) || (block == kPoller && !is_short)) continue;
      job.blocks.Add(block, 1);
      ++job.block_count;
    }
  };
  if (strategy != Strategy::kRouted) {
    choose_from(holders.blocks);
    if (left > kMaxTilesPerHolder * job.block_count) choose_from(holders.others);
  }
  // A routed job takes all holders. So does any job on a chip that has only the poller.
  if (job.block_count == 0) {
    job.blocks = holders.blocks;
    job.block_count = job.blocks.size();
  }

  if (strategy == Strategy::kStaged && tiling.tiles == 1 && job.blocks.Contains(kPoller) &&
      job.lookup.operation != Operation::kPool) {
    job.early_bytes = job.lookup.count * ItemSizesOf(*work.table, job.lookup).input_bytes;
    if (FitsParcel(work)) job.parcel_words = CeilDiv(SizeOf(work), sizeof(uint32_t));
  }
  tiling.tiles = TilesInTime(work, tiling, job.first_tile, job.block_count, time);
  state.done += uint64_t{tiling.tiles} * tiling.tile_size;
  return {job, state, tiling.tiles == left};
}

// Only holders can route. This moves the first tiles of a routed job to a streamed one, on
// `others`. The two cannot even out their work as they go, so the slower blocks get less than they
// could do.
constexpr std::optional<Job> SplitOff(Job& routed, const Work& work, BlockSet others) {
  BlockSet poller;
  poller.Add(kPoller, 1);
  others = others.Without(poller);
  Tiling& from = routed.lookup.tiling;
  const uint32_t unit = kItemsOfWholeTiles * from.row_bytes / from.tile_size;
  const uint64_t in_all = others.size() + routed.block_count * kRoutingGain * 3 / 2;
  const uint32_t tiles = uint64_t{from.tiles} * others.size() / in_all / unit * unit;
  if (tiles == 0) return std::nullopt;

  Job streamed = routed;
  streamed.blocks = others;
  streamed.block_count = others.size();
  Tiling& to = streamed.lookup.tiling = CutIntoTurns(work, Strategy::kStreamed, 0);
  streamed.first_tile = uint64_t{routed.first_tile} * from.tile_size / to.tile_size;
  to.tiles = uint64_t{tiles} * from.tile_size / to.tile_size;
  routed.first_tile += tiles;
  from.tiles -= tiles;
  return streamed;
}

}  // namespace lutd::resident
