// From a block's turn at a lookup to the operation that does the work.
#pragma once

#include <cstdint>

#include "kernels/resident/block_state.h"
#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/gather/routed_gather.h"
#include "lutd/detail/gather/staged_gather.h"
#include "lutd/detail/gather/streamed_gather.h"
#include "lutd/detail/interp/general_interp.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/keys/find.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/pool/staged_pool.h"
#include "lutd/detail/pool/streamed_pool.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::resident {

// The thread that counts lookups: the last, which a small tile leaves idle.
template <class Block>
LUTD_DEVICE bool IsCountingThread(const Block& block) {
  return block.thread() == Block::kThreads - 1;
}

template <class Block>
LUTD_DEVICE void NoteLookups(const Block& block, BlockState& state, uint32_t lookups) {
  if (IsCountingThread(block)) state.lookups = lookups;
}

template <class Block>
struct FoundTable {
  TableRef<Block> ref;
  bool is_whole;  // On chip.
};

// Looks for the job's table on the shelf, and notes where the run will read it.
template <class Block>
LUTD_DEVICE FoundTable<Block> FindTable(const Block& block, BlockState& state) {
  const TableDescriptor& table = state.table;
  ShelfEntry copy{table.id, table.master, /*window_bytes=*/0, /*offset=*/0, /*span_log2=*/0};
  if (const ShelfEntry* entry = state.shelf.Find(table.id)) copy = *entry;

  const bool is_whole = copy.window_bytes == table.size_bytes();
  Counter source = kLookupsSplit;
  if (copy.window_bytes == 0) {
    source = kLookupsDeviceMemory;
  } else if (is_whole) {
    if (state.job.lookup.tiling.strategy == Strategy::kStaged) source = kLookupsCluster;
    if (copy.span_log2 == 0) source = kLookupsPerSm;
  }
  if (IsCountingThread(block)) state.source = source;
  return {{block, table.master, static_cast<uint64_t>(copy.window - table.master),
           copy.window_bytes, state.tables() + copy.offset, copy.span_log2},
          is_whole};
}

// Building the operation began to fetch its inputs, which travel while the block finds the table.
template <class Block, class StagedOperation>
LUTD_DEVICE void RunStaged(const Block& block, BlockState& state, StagedOperation operation) {
  const TileOutcome outcome = operation.Run(FindTable(block, state).ref);
  if (outcome.first_bad != kNoBadIndex) AtomicMin(state.first_bad, outcome.first_bad);
  NoteLookups(block, state, outcome.lookups);
}

// The first block of each copy counts the lookups of all its blocks.
template <class Block>
LUTD_DEVICE void RunRouted(const Block& block, BlockState& state) {
  const Lookup& lookup = state.job.lookup;
  const bool is_first = block.index() % (1U << lookup.tiling.span_log2) == 0;
  NoteLookups(block, state, is_first ? RoutedItems(lookup, state.run) : 0);
  const TableRef<Block> table = FindTable(block, state).ref;
  WithWord(state.table.row_bytes, [&]<class Row>(Row /*type*/) {
    Route<Row>(block, state.table, lookup, state.run, table, state.exchange(),
               state.barriers[block.warp()], state.first_bad);
  });
}

template <class Block, class StreamedOperation>
LUTD_DEVICE void RunStreamed(const Block& block, BlockState& state,
                             const StreamedOperation& operation) {
  NoteLookups(block, state, operation.lookups());
  const auto [table, is_whole] = FindTable(block, state);
  operation.Run(table, is_whole);
}

// The whole block runs `state.run` of `state.job`, and leaves in `state` what there is to count.
template <class Block>
LUTD_DEVICE void RunTiles(const Block& block, BlockState& state) {
  const TableDescriptor& table = state.table;
  const Lookup& lookup = state.job.lookup;
  const TileRun& run = state.run;
  std::byte* const stage = state.stage.data();
  if (lookup.tiling.strategy == Strategy::kStaged) {
    const bool is_prefetched = state.job.early_bytes != 0;
    if (lookup.operation == Operation::kGather) {
      RunStaged(block, state, StagedGather(block, table, lookup, run, {stage, is_prefetched}));
    } else if (lookup.operation == Operation::kPool) {
      RunStaged(block, state, StagedPool(block, table, lookup, run, stage));
    } else if (lookup.operation == Operation::kFind) {
      RunStaged(block, state, StagedFind(block, table, lookup, run, {stage, is_prefetched}));
    } else {
      RunStaged(block, state,
                GeneralInterp(block, table, lookup, run, Stage{stage, is_prefetched}));
    }
  } else if (lookup.tiling.strategy == Strategy::kRouted) {
    if constexpr (Block::kHasClusters) RunRouted(block, state);
  } else if (lookup.operation == Operation::kGather) {
    RunStreamed(block, state, StreamedGather(block, table, lookup, run, state.first_bad));
  } else if (lookup.operation == Operation::kPool) {
    RunStreamed(block, state, StreamedPool(block, table, lookup, run, state.first_bad));
  } else if (lookup.operation == Operation::kFind) {
    const RunExtent extent(lookup, run);
    RunStreamed(block, state, StreamedFind(block, table, lookup, extent.first_item, extent.items));
  } else {
    RunStreamed(block, state, StreamedInterp(block, table, lookup, run, stage, state.first_bad));
  }
}

}  // namespace lutd::resident
