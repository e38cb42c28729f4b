// The life of one block of the resident kernel, on a GPU or on a CPU thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/resident/block_state.h"
#include "kernels/resident/board.h"
#include "kernels/resident/mailbox.h"
#include "kernels/resident/ring.h"
#include "kernels/resident/run_tiles.h"
#include "kernels/resident/shelf.h"
#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/tile_run.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::resident {

// Every thread of the block builds one and calls Run. Thread 0 does most of the bookkeeping.
template <class Block>
class ServeLoop {
 public:
  LUTD_DEVICE ServeLoop(const Block& block, const KernelArgs& args, std::byte* shared_memory)
      : block_(block),
        mailbox_(*args.mailbox),
        board_(*args.board),
        state_(*reinterpret_cast<BlockState*>(shared_memory)) {
    if (is_first_thread()) Reset(args.ring_position);
  }

  // Each turn takes a job from the ring or a run of tiles from the board. The poller runs a job
  // itself if that is one tile and its own, and posts any other.
  LUTD_DEVICE void Run() {
    const detail::Job& job = state_.job;
    for (;;) {
      block_.Refresh();
      if (block_.thread() < Block::kLanes) AwaitWork();
      block_.Sync();
      if (!state_.posted && (job.tiles != 1 || job.members != 1 || !job.crew.Contains(kPoller))) {
        board_.Post(block_, job);
        block_.Sync();
        continue;
      }
      if (job.operation == detail::Operation::kStop) break;
      if (job.operation == detail::Operation::kReload) Reload();
      if (state_.run.count != 0) {
        RunTiles(block_, state_);
        block_.Refresh();
        if (IsCounter(block_)) Count(state_.source, state_.lookups);
      }
      block_.Sync();
      if (is_first_thread()) FinishTurn();
    }
    if (is_first_thread()) FinishTurn();
  }

 private:
  LUTD_DEVICE bool is_first_thread() const { return block_.thread() == 0; }

  // The shelf starts empty. The tallies go on from the previous launch.
  LUTD_DEVICE void Reset(uint32_t ring_position) {
    state_.ring_position = ring_position;
    state_.shelf.size = 0;
    state_.last_ticket = 0;
    state_.posted = false;
    state_.team_turns = 0;
    state_.joined = 0;
    state_.pulse = {&mailbox_.tallies[block_.index()].pulse};
    state_.first_bad = detail::Completion::kNoBadIndex;
    if constexpr (Block::kHasClusters) {
      // No peer sends anything before a reload has brought the cluster together.
      for (detail::TradeBarriers& barriers : state_.barriers) barriers.Reset(block_);
    }
    for (uint32_t tally = 0; tally < kTallies; ++tally) {
      state_.tallies[tally] = HostTally(tally).load(detail::stdx::memory_order_relaxed);
    }
  }

  // The first warp spins here while the others sleep at the barrier. When the ring and the board
  // both have work they take turns, so a small job never waits for all of a large one.
  LUTD_DEVICE void AwaitWork() {
    block_.SyncWarp();  // Thread 0 is done with the previous job.
    const bool polls =
        block_.index() == kPoller && (state_.posted || !HasAny(board_.TicketsFor(kPoller)));
    const uint32_t position = state_.ring_position;
    for (;; block_.Idle()) {
      // Nothing uses the first load until the second is back, so the two overlap.
      const uint64_t tickets = board_.TicketsFor(block_.index());
      const bool popped = polls && TryRead(block_, mailbox_.ring, position, state_.job);
      if (!popped && !HasAny(tickets)) continue;

      block_.SyncWarp();  // Every lane is done with the state.
      if (popped) FetchEarly();
      if (is_first_thread()) {
        state_.ring_position = popped ? position + 1 : position;
        state_.posted = !popped;
        state_.run = popped ? detail::TileRun{0, 1, true} : Claim(tickets);
      }
      return;
    }
  }

  // Takes the first of the block's jobs after the one of its last turn, so that they take turns.
  LUTD_DEVICE detail::TileRun Claim(uint64_t tickets) {
    const uint64_t later = tickets & ~uint64_t{1} << state_.last_ticket;
    const uint32_t ticket = detail::stdx::countr_zero(later != 0 ? later : tickets);
    if ((state_.joined >> ticket & 1) == 0) board_.Join(block_.index());
    state_.joined |= uint64_t{1} << ticket;
    state_.last_ticket = ticket;
    const uint32_t claim = board_.Claim(ticket, state_.job);
    if (state_.job.road != detail::Road::kRouted) return detail::ClaimedRun(state_.job, claim);
    const detail::TileRun run = detail::TeamRun(state_.job, block_.index(), state_.team_turns);
    state_.team_turns = run.is_last ? 0 : state_.team_turns + 1;
    return run;
  }

  LUTD_DEVICE void FetchEarly() {
    const std::byte* const input = state_.job.input;
    const uint32_t size_bytes = state_.job.early_bytes;
    LUTD_NO_UNROLL
    for (uint32_t at = block_.lane() * detail::kVectorBytes; at < size_bytes;
         at += Block::kLanes * detail::kVectorBytes) {
      detail::StartCopy(state_.stage.data() + at, input + at);
    }
  }

  // Only thread 0's view counts, since it is the one to claim a tile.
  LUTD_DEVICE bool HasAny(uint64_t tickets) const {
    return block_.AnyLane(is_first_thread() && tickets != 0);
  }

  LUTD_DEVICE void FinishTurn() {
    const detail::Job& job = state_.job;
    const uint64_t first_bad = state_.first_bad;
    state_.first_bad = detail::Completion::kNoBadIndex;
    if (!state_.posted) {
      Complete(first_bad);
      return;
    }
    if (first_bad != detail::Completion::kNoBadIndex) board_.ReportBadIndex(job.ticket, first_bad);
    if (!state_.run.is_last) return;
    state_.joined &= ~(uint64_t{1} << job.ticket);
    if (board_.Leave(block_.index(), job.ticket)) Complete(board_.FirstBadIndex(job.ticket));
  }

  // The host has one reload or routed job in flight at most, so blocks that wait for each other
  // agree on what for.
  LUTD_DEVICE void Reload() {
    const Shelf& next = state_.next_shelf;
    detail::StartFetch(block_, reinterpret_cast<std::byte*>(&state_.next_shelf),
                       reinterpret_cast<const std::byte*>(&mailbox_.shelves[block_.index()]),
                       sizeof(Shelf));
    detail::AwaitFetch(block_);
    block_.SyncCluster();  // No peer reads this block's tables any more.

    uint32_t loads = 0;
    for (uint32_t i = 0; i < next.size; ++i) {
      const Resident& wanted = next.residents[i];
      const Resident* held = state_.shelf.Find(wanted.version_id);
      if (held != nullptr && *held == wanted) continue;
      detail::LoadShare(block_, state_.tables() + wanted.offset, wanted.window, wanted.window_bytes,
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

  LUTD_DEVICE detail::SystemAtomic<uint64_t> HostTally(uint32_t tally) {
    return detail::SystemAtomic<uint64_t>(mailbox_.tallies[block_.index()].counts[tally]);
  }

  LUTD_DEVICE void Count(Tally tally, uint32_t amount) {
    HostTally(tally).store(state_.tallies[tally] += amount, detail::stdx::memory_order_relaxed);
  }

  LUTD_DEVICE void Complete(uint64_t first_bad) {
    const detail::Job& job = state_.job;
    // Release: publishes the output and the tallies to the acquire in ResidentKernel::CompletionOf.
    detail::SystemAtomic<uint64_t>(mailbox_.completions[job.ticket].word)
        .store(detail::Completion(job.stamp, first_bad).word(), detail::stdx::memory_order_release);
    block_.WakeHost(job.ticket);
  }

  Block block_;
  Mailbox& mailbox_;
  Board& board_;
  BlockState& state_;
};

}  // namespace lutd::resident
