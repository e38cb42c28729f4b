// From a block's turn at a lookup to the routine that does the work.
#pragma once

#include <cstdint>

#include "kernels/resident/block_state.h"
#include "kernels/resident/mailbox.h"
#include "kernels/resident/shelf.h"
#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/gather/routed_gather.h"
#include "lutd/detail/gather/staged_gather.h"
#include "lutd/detail/gather/streamed_gather.h"
#include "lutd/detail/interp/staged_interp.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/tile.h"
#include "lutd/detail/pool/staged_pool.h"
#include "lutd/detail/pool/streamed_pool.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::resident {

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
  detail::TableRef<Block> ref;
  bool is_whole;  // On chip.
};

// Looks for the job's table on the shelf, and notes where the run will read it.
template <class Block>
LUTD_DEVICE FoundTable<Block> FindTable(const Block& block, BlockState& state) {
  const detail::TableVersion& table = state.job.table;
  Resident copy{table.id, table.master, /*window_bytes=*/0, /*offset=*/0, /*span_log2=*/0};
  if (const Resident* resident = state.shelf.Find(table.id)) copy = *resident;

  const bool is_whole = copy.window_bytes == table.size_bytes();
  Tally source = kLookupsSplit;
  if (copy.window_bytes == 0) {
    source = kLookupsDeviceMemory;
  } else if (is_whole) {
    if (state.job.road == detail::Road::kStaged) source = kLookupsCluster;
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
  const detail::TileOutcome outcome = work.Run(FindTable(block, state).ref);
  if (outcome.first_bad != detail::Completion::kNoBadIndex)
    detail::AtomicMin(state.first_bad, outcome.first_bad);
  NoteLookups(block, state, outcome.lookups);
}

// The team's first block counts the lookups of all.
template <class Block>
LUTD_DEVICE void RunRouted(const Block& block, BlockState& state) {
  const bool is_first = block.index() % (1U << state.job.gather.span_log2) == 0;
  NoteLookups(block, state, is_first ? detail::RoutedItems(state.job, state.run) : 0);
  const detail::TableRef<Block> table = FindTable(block, state).ref;
  detail::WithWord(state.job.table.row_bytes, [&]<class Row>(Row /*type*/) {
    detail::Route<Row>(block, state.job, state.run, table, state.exchange(),
                       state.barriers[block.warp()], state.first_bad);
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
  const detail::Job& job = state.job;
  if (job.road == detail::Road::kStaged) {
    if (job.operation == detail::Operation::kGather) {
      RunStaged<detail::GatherTile<Block>>(block, state);
    } else if (job.operation == detail::Operation::kPool) {
      RunStaged<detail::PoolTile<Block>>(block, state, state.pulse);
    } else {
      RunStaged<detail::InterpTile<Block>>(block, state);
    }
  } else if (job.road == detail::Road::kRouted) {
    if constexpr (Block::kHasClusters) RunRouted(block, state);
  } else if (job.operation == detail::Operation::kGather) {
    RunStreamed(block, state, detail::StreamedGather(block, job, state.run, state.first_bad));
  } else if (job.operation == detail::Operation::kPool) {
    RunStreamed(block, state, detail::StreamedPool(block, job, state.run, state.first_bad));
  } else {
    RunStreamed(block, state, detail::StreamedInterp(block, job, state.run, state.stage.data()));
  }
}

}  // namespace lutd::resident
