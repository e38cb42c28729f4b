// The life of one block of the resident kernel, on a GPU or on a CPU thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/board.h"
#include "kernels/gather.h"
#include "kernels/indices.h"
#include "kernels/job.h"
#include "kernels/mailbox.h"
#include "kernels/portable.h"
#include "kernels/ring.h"
#include "kernels/shelf.h"
#include "kernels/table_ref.h"

namespace lutd {

// The start of a block's shared memory. All the rest holds tables.
struct alignas(kStripeBytes) BlockState {
  Job job;
  uint32_t tile;
  uint32_t last_ticket;
  uint64_t first_bad;
  bool ring_has_job;
  bool board_has_job;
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

// Every thread of the block builds one and calls Run. Thread 0 does the bookkeeping.
template <class Block>
class ServeLoop {
 public:
  LUTD_DEVICE ServeLoop(const Block& block, const KernelArgs& args, std::byte* shared_memory)
      : block_(block),
        mailbox_(*args.mailbox),
        board_(*args.board),
        state_(*reinterpret_cast<BlockState*>(shared_memory)),
        tables_(shared_memory + sizeof(BlockState)),
        ring_(&mailbox_.ring, args.ring_position) {}

  // Each turn takes one job from the ring and one tile from the board, so neither starves the
  // other, and a small job waits for a few tiles of a large one, never for all of it.
  LUTD_DEVICE void Run() {
    if (is_first_thread()) Reset();
    for (;;) {
      if (block_.thread() < Block::kLanes) AwaitWork();
      block_.Sync();
      const bool ring_has_job = state_.ring_has_job;
      const bool board_has_job = state_.board_has_job;
      if (ring_has_job) ServeRing();
      if (board_has_job && ServeBoard() == Operation::kStop) return;
    }
  }

 private:
  LUTD_DEVICE bool is_first_thread() const { return block_.thread() == 0; }

  // The shelf starts empty. The tallies go on from the previous launch.
  LUTD_DEVICE void Reset() {
    state_.shelf.size = 0;
    state_.last_ticket = 0;
    state_.first_bad = Completion::kNoBadIndex;
    for (uint32_t tally = 0; tally < kTallies; ++tally) {
      state_.tallies[tally] = HostTally(tally).load(stdx::memory_order_relaxed);
    }
  }

  // The first warp spins here while the others sleep at the barrier.
  LUTD_DEVICE void AwaitWork() {
    block_.SyncWarp();  // Thread 0 is done with the previous job.
    for (;;) {
      // Nothing uses the first load until the second is back, so the two overlap.
      const uint64_t tickets = is_first_thread() ? board_.TicketsFor(block_.index()) : 0;
      const bool popped = block_.index() == kPoller && ring_.TryPop(block_, state_.job);
      if (popped || block_.AnyLane(tickets != 0)) {
        if (is_first_thread()) {
          state_.ring_has_job = popped;
          state_.board_has_job = tickets != 0;
        }
        return;
      }
      block_.Idle();
    }
  }

  // Runs the job here if it is small and this block is in its crew, and posts it otherwise.
  LUTD_DEVICE void ServeRing() {
    const Job& job = state_.job;
    if (job.tiles == 1 && job.crew.Contains(block_.index())) {
      RunTile(0);
      block_.Sync();
      if (is_first_thread()) Complete(TakeFirstBad());
    } else {
      board_.Post(block_, job);
      block_.Sync();
    }
  }

  // Does one piece of one posted job.
  LUTD_DEVICE Operation ServeBoard() {
    const Job& job = state_.job;
    if (is_first_thread()) {
      state_.tile = board_.Claim(block_.index(), state_.last_ticket, state_.job);
      state_.last_ticket = job.ticket;
    }
    block_.Sync();
    const Operation operation = job.operation;
    const uint32_t tile = state_.tile;
    if (operation == Operation::kReload) Reload();
    if (tile < job.tiles) RunTile(tile);
    block_.Sync();

    if (is_first_thread()) {
      const uint64_t first_bad = TakeFirstBad();
      if (first_bad != Completion::kNoBadIndex) board_.ReportBadIndex(job.ticket, first_bad);
      if (tile + 1 >= job.tiles && board_.Leave(block_.index(), job.ticket)) {
        Complete(board_.FirstBadIndex(job.ticket));
      }
    }
    return operation;
  }

  LUTD_DEVICE void RunTile(uint32_t number) {
    const Job& job = state_.job;
    const Tile tile(job, number);
    IndexReader indices = StageIndices(block_, job, tile, state_.stage.data());

    TableRef<Block> table(job.table.master);
    Tally source = kLookupsDeviceMemory;
    if (const Resident* resident = state_.shelf.Find(job.table.id)) {
      table = TableRef<Block>(block_, tables_ + resident->offset, resident->span_log2);
      source = resident->span_log2 == 0 ? kLookupsPerSm : kLookupsCluster;
    }
    if (is_first_thread()) Count(source, tile.lookups());

    GatherTile(block_, job, tile, table, indices);
    if (indices.first_bad() != IndexReader::kNone) {
      AtomicMin(state_.first_bad, tile.first_index + indices.first_bad());
    }
  }

  // The host has one reload in flight at most, so a cluster's blocks agree on which one this is.
  LUTD_DEVICE void Reload() {
    const Shelf& next = state_.next_shelf;
    StartFetch(block_, reinterpret_cast<std::byte*>(&state_.next_shelf),
               reinterpret_cast<const std::byte*>(&mailbox_.shelves[block_.index()]),
               sizeof(Shelf));
    AwaitFetch(block_);
    block_.SyncCluster();  // No peer reads this block's tables any more.

    uint32_t loads = 0;
    for (uint32_t i = 0; i < next.size; ++i) {
      const Resident& wanted = next.residents[i];
      const Resident* held = state_.shelf.Find(wanted.version_id);
      if (held != nullptr && *held == wanted) continue;
      LoadShare(block_, tables_ + wanted.offset, wanted.master, wanted.table_bytes,
                wanted.span_log2);
      ++loads;
    }
    block_.SyncCluster();  // Every peer's share is in place.

    for (uint32_t i = block_.thread(); i < next.size; i += Block::kThreads) {
      state_.shelf.residents[i] = next.residents[i];
    }
    if (is_first_thread()) {
      state_.shelf.size = next.size;
      Count(kOnChipLoads, loads);
    }
  }

  LUTD_DEVICE uint64_t TakeFirstBad() {
    const uint64_t first_bad = state_.first_bad;
    state_.first_bad = Completion::kNoBadIndex;
    return first_bad;
  }

  LUTD_DEVICE SystemAtomic<uint64_t> HostTally(uint32_t tally) {
    return SystemAtomic<uint64_t>(mailbox_.tallies[block_.index()].counts[tally]);
  }

  LUTD_DEVICE void Count(Tally tally, uint32_t amount) {
    HostTally(tally).store(state_.tallies[tally] += amount, stdx::memory_order_relaxed);
  }

  LUTD_DEVICE void Complete(uint64_t first_bad) {
    const Job& job = state_.job;
    // Release: publishes the output and the tallies to the acquire in ResidentKernel::Await.
    SystemAtomic<uint64_t>(mailbox_.completions[job.ticket].word)
        .store(Completion(job.stamp, first_bad).word(), stdx::memory_order_release);
    block_.WakeHost(job.ticket);
  }

  Block block_;
  Mailbox& mailbox_;
  Board& board_;
  BlockState& state_;
  std::byte* tables_;
  RingReader ring_;  // Used by the first warp of the poller.
};

}  // namespace lutd
