// The life of one block of the resident kernel, on a GPU or on a CPU thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/block_state.h"
#include "kernels/board.h"
#include "kernels/job.h"
#include "kernels/mailbox.h"
#include "kernels/portable.h"
#include "kernels/ring.h"
#include "kernels/shelf.h"
#include "kernels/table_ref.h"

namespace lutd {

// Every thread of the block builds one and calls Run. Thread 0 does most of the bookkeeping.
template <class Block>
class ServeLoop {
 public:
  LUTD_DEVICE ServeLoop(const Block& block, const KernelArgs& args, std::byte* shared_memory)
      : block_(block),
        mailbox_(*args.mailbox),
        board_(*args.board),
        state_(*reinterpret_cast<BlockState*>(shared_memory)),
        ring_(&mailbox_.ring, args.ring_position) {}

  // Each turn takes a job from the ring or a tile from the board. The poller runs a job itself if
  // that is one tile and its own, and posts any other.
  LUTD_DEVICE void Run() {
    const Job& job = state_.job;
    if (is_first_thread()) Reset();
    for (;;) {
      if (block_.thread() < Block::kLanes) AwaitWork();
      block_.Sync();
      if (!state_.posted && (job.tiles != 1 || !job.crew.Contains(kPoller))) {
        board_.Post(block_, job);
        block_.Sync();
        continue;
      }
      if (job.operation == Operation::kStop) break;
      if (job.operation == Operation::kReload) Reload();
      if (state_.tile < job.tiles) {
        const uint32_t lookups = RunTile(block_, state_);
        if (IsCounter(block_)) Count(state_.source, lookups);
      }
      block_.Sync();
      if (is_first_thread()) FinishTile();
    }
    if (is_first_thread()) FinishTile();
  }

 private:
  LUTD_DEVICE bool is_first_thread() const { return block_.thread() == 0; }

  // The shelf starts empty. The tallies go on from the previous launch.
  LUTD_DEVICE void Reset() {
    state_.shelf.size = 0;
    state_.last_ticket = 0;
    state_.posted = false;
    state_.first_bad = Completion::kNoBadIndex;
    for (uint32_t tally = 0; tally < kTallies; ++tally) {
      state_.tallies[tally] = HostTally(tally).load(stdx::memory_order_relaxed);
    }
  }

  // The first warp spins here while the others sleep at the barrier. When the ring and the board
  // both have work they take turns, so a small job never waits for all of a large one.
  LUTD_DEVICE void AwaitWork() {
    block_.SyncWarp();  // Thread 0 is done with the previous job.
    const bool polls =
        block_.index() == kPoller && (state_.posted || !HasAny(board_.TicketsFor(kPoller)));
    for (;; block_.Idle()) {
      // Nothing uses the first load until the second is back, so the two overlap.
      const uint64_t tickets = board_.TicketsFor(block_.index());
      const bool popped = polls && ring_.TryPop(block_, state_.job);
      if (!popped && !HasAny(tickets)) continue;

      block_.SyncWarp();  // Every lane is done with the state.
      if (popped) FetchEarly();
      if (is_first_thread()) {
        state_.posted = !popped;
        state_.tile = popped ? 0 : board_.Claim(block_.index(), state_.last_ticket, state_.job);
      }
      return;
    }
  }

  LUTD_DEVICE void FetchEarly() {
    const std::byte* const input = state_.job.input;
    const uint32_t size_bytes = state_.job.early_bytes;
    LUTD_NO_UNROLL
    for (uint32_t at = block_.lane() * kVectorBytes; at < size_bytes;
         at += Block::kLanes * kVectorBytes) {
      StartCopy(state_.stage.data() + at, input + at);
    }
  }

  // Only thread 0's view counts, since it is the one to claim a tile.
  LUTD_DEVICE bool HasAny(uint64_t tickets) const {
    return block_.AnyLane(is_first_thread() && tickets != 0);
  }

  LUTD_DEVICE void FinishTile() {
    const Job& job = state_.job;
    const uint64_t first_bad = state_.first_bad;
    state_.first_bad = Completion::kNoBadIndex;
    if (!state_.posted) {
      Complete(first_bad);
      return;
    }
    state_.last_ticket = job.ticket;
    if (first_bad != Completion::kNoBadIndex) board_.ReportBadIndex(job.ticket, first_bad);
    if (state_.tile + 1 >= job.tiles && board_.Leave(block_.index(), job.ticket)) {
      Complete(board_.FirstBadIndex(job.ticket));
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
      LoadShare(block_, state_.tables() + wanted.offset, wanted.master, wanted.table_bytes,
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
  RingReader ring_;  // Used by the first warp of the poller.
};

}  // namespace lutd
