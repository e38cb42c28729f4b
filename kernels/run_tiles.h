// From a block's turn at a lookup to the routine that does the work.
#pragma once

#include <cstdint>

#include "kernels/block_state.h"
#include "kernels/gather.h"
#include "kernels/interp.h"
#include "kernels/mailbox.h"
#include "kernels/pool.h"
#include "kernels/shelf.h"
#include "kernels/streamed_interp.h"
#include "kernels/streamed_pool.h"
#include "lutd/detail/job.h"
#include "lutd/detail/portable.h"
#include "lutd/detail/routed_gather.h"
#include "lutd/detail/streamed_gather.h"
#include "lutd/detail/table_ref.h"
#include "lutd/detail/tile.h"
#include "lutd/detail/words.h"

namespace lutd {

// The thread that counts lookups: the last, which a small tile leaves idle.
template <class Block>
LUTD_DEVICE bool IsCounter(const Block& block) {
  return block.thread() == Block::kThreads - 1;
}

template <class Block>
LUTD_DEVICE void NoteLookups(const Block& block, BlockState& state, uint32_t lookups) {
  if (IsCounter(block)) state.lookups = lookups;
}

template <class Block>
struct FoundTable {
  TableRef<Block> ref;
  bool is_whole;  // On chip.
};

// Looks for the job's table on the shelf, and notes where the run will read it.
template <class Block>
LUTD_DEVICE FoundTable<Block> FindTable(const Block& block, BlockState& state) {
  const TableVersion& table = state.job.table;
  Resident copy{table.id, table.master, /*window_bytes=*/0, /*offset=*/0, /*span_log2=*/0};
  if (const Resident* resident = state.shelf.Find(table.id)) copy = *resident;

  const bool is_whole = copy.window_bytes == table.size_bytes();
  Tally source = kLookupsSplit;
  if (copy.window_bytes == 0) {
    source = kLookupsDeviceMemory;
  } else if (is_whole) {
    if (state.job.road == Road::kStaged) source = kLookupsCluster;
    if (copy.span_log2 == 0) source = kLookupsPerSm;
  }
  if (IsCounter(block)) state.source = source;
  return {{block, table.master, static_cast<uint64_t>(copy.window - table.master),
           copy.window_bytes, state.tables() + copy.offset, copy.span_log2},
          is_whole};
}

// Making the `Work` starts to fetch its inputs, which are on their way while the block looks for
// the table.
template <class Work, class Block, class... Extras>
LUTD_DEVICE void RunStaged(const Block& block, BlockState& state, const Extras&... extras) {
  Work work(block, state.job, state.run, state.stage.data(), extras...);
  const TileOutcome outcome = work.Run(FindTable(block, state).ref);
  if (outcome.first_bad != Completion::kNoBadIndex) AtomicMin(state.first_bad, outcome.first_bad);
  NoteLookups(block, state, outcome.lookups);
}

// The team's first block counts the lookups of all.
template <class Block>
LUTD_DEVICE void RunRouted(const Block& block, BlockState& state) {
  const bool is_first = block.index() % (1U << state.job.gather.span_log2) == 0;
  NoteLookups(block, state, is_first ? RoutedItems(state.job, state.run) : 0);
  const TableRef<Block> table = FindTable(block, state).ref;
  WithWord(state.job.table.row_bytes, [&]<class Row>(Row /*type*/) {
    Route<Row>(block, state.job, state.run, table, state.exchange(), state.barriers[block.warp()],
               state.first_bad);
  });
}

template <class Work, class Block>
LUTD_DEVICE void RunStreamed(const Block& block, BlockState& state, const Work& work) {
  NoteLookups(block, state, work.lookups());
  const auto [table, is_whole] = FindTable(block, state);
  work.Run(table, is_whole);
}

// The whole block runs `state.run` of `state.job`. The counter notes in `state` what to count.
template <class Block>
LUTD_DEVICE void RunTiles(const Block& block, BlockState& state) {
  const Job& job = state.job;
  if (job.road == Road::kStaged) {
    if (job.operation == Operation::kGather) {
      RunStaged<GatherTile<Block>>(block, state);
    } else if (job.operation == Operation::kPool) {
      RunStaged<PoolTile<Block>>(block, state, state.pulse);
    } else {
      RunStaged<InterpTile<Block>>(block, state);
    }
  } else if (job.road == Road::kRouted) {
    if constexpr (Block::kHasClusters) RunRouted(block, state);
  } else if (job.operation == Operation::kGather) {
    RunStreamed(block, state, StreamedGather(block, job, state.run, state.first_bad));
  } else if (job.operation == Operation::kPool) {
    RunStreamed(block, state, StreamedPool(block, job, state.run, state.first_bad));
  } else {
    RunStreamed(block, state, StreamedInterp(block, job, state.run, state.stage.data()));
  }
}

}  // namespace lutd
