// The life of one block of the resident kernel, on a GPU or on a CPU thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/resident/block_state.h"
#include "kernels/resident/board.h"
#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "kernels/resident/ring.h"
#include "kernels/resident/run_tiles.h"
#include "lutd/detail/arch/portable.h"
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

  // In each *turn* the block takes a job from the ring or a run of tiles from the board. The poller
  // runs a job itself if it has one tile and no other block, and posts any other.
  LUTD_DEVICE void Run() {
    const Job& job = state_.job;
    for (uint64_t peeked = 0;;) {
      block_.RereadThreadIndex();
      if (block_.thread() < Block::kLanes) AwaitWork(peeked);
      peeked = 0;
      block_.Sync();
      if (!state_.posted && !IsForPollerAlone(job)) {
        Post();
        block_.Sync();
        continue;
      }
      if (job.command == Command::kStop) break;
      if (job.command == Command::kReload) Reload();
      if (state_.run.count != 0) {
        RunTiles(block_, state_);
        block_.RereadThreadIndex();
        if (IsCountingThread(block_)) Count(state_.source, state_.lookups);
        peeked = PeekAtDoorbell();
      }
      block_.Sync();
      if (block_.thread() < Block::kLanes && job.parcel_words != 0) {
        SendParcel();
      } else if (is_first_thread()) {
        FinishTurn();
      }
    }
    if (is_first_thread()) FinishTurn();
  }

 private:
  LUTD_DEVICE bool is_first_thread() const { return block_.thread() == 0; }

  static LUTD_DEVICE bool IsForPollerAlone(const Job& job) {
    return job.lookup.tiling.tiles == 1 && job.block_count == 1 && job.blocks.Contains(kPoller) &&
           job.followers == 0;
  }

  // The shelf starts empty. The counters go on from the previous launch.
  LUTD_DEVICE void Reset(uint32_t ring_position) {
    state_.ring_position = ring_position;
    state_.shelf.size = 0;
    state_.last_tickets = {};
    state_.short_turns = 0;
    state_.posted = false;
    state_.routed_turns = 0;
    state_.joined = 0;
    state_.first_bad = kNoBadIndex;
    if constexpr (Block::kHasClusters) {
      // This needs no barrier: no peer sends anything before the first reload, which has one.
      for (ExchangeBarriers& barriers : state_.barriers) barriers.Reset(block_);
    }
    for (uint32_t counter = 0; counter < kCounters; ++counter) {
      state_.counters[counter] = HostCounter(counter).load(stdx::memory_order_relaxed);
    }
  }

  // Reads the doorbell ahead of the next turn, while the block's other warps finish this one. Gives
  // 0 if the block is about to leave its job, which changes the doorbell. It is only for gathers:
  // their turns are the shortest, and in others a warp may be done long before the rest.
  LUTD_DEVICE uint64_t PeekAtDoorbell() {
    const bool is_gather = state_.job.lookup.operation == Operation::kGather;
    if (block_.thread() >= Block::kLanes || state_.run.is_last || !is_gather) return 0;
    return board_.TicketsFor(block_.index());
  }

  // The first warp spins here while the others sleep at the barrier. When the ring and the board
  // both have work it alternates, so a small job never waits for all of a large one.
  LUTD_DEVICE void AwaitWork(uint64_t peeked) {
    block_.SyncWarp();  // Thread 0 is done with the previous job.
    const bool polls =
        block_.index() == kPoller && (state_.posted || !HasAny(board_.TicketsFor(kPoller)));
    const uint32_t position = state_.ring_position;
    for (uint32_t looked_at = 0;; block_.Idle()) {
      // `tickets` is not used until the ring has been read, so the two loads overlap.
      const uint64_t tickets = peeked != 0 ? peeked : board_.TicketsFor(block_.index());
      const bool popped = polls && TryRead(block_, mailbox_.ring, position, state_.job);
      if (!popped && !HasAny(tickets)) {
        if (block_.index() == kTimekeeper) looked_at = LookAtClock(looked_at);
        continue;
      }

      block_.SyncWarp();  // Every lane is done with the state.
      if (popped) FetchOperands();
      if (is_first_thread()) {
        state_.ring_position = popped ? position + 1 : position;
        state_.posted = !popped;
        state_.run = popped ? TileRun{0, 1, true} : Claim(NextTicket(tickets));
        state_.run.first += state_.job.first_tile;
      }
      return;
    }
  }

  // Posts the job from the ring, and its followers. The warps read those side by side, since each
  // read takes over a microsecond.
  LUTD_DEVICE void Post() {
    const uint32_t followers = state_.job.followers;
    if (is_first_thread()) board_.Post(state_);
    LUTD_NO_UNROLL
    for (uint32_t i = block_.warp(); i < followers; i += Block::kThreads / Block::kLanes) {
      LoadedJob& next = state_.followers[i];
      while (!TryRead(block_, mailbox_.ring, state_.ring_position + i, next.job)) block_.Idle();
      block_.SyncWarp();
      if (block_.lane() != 0) continue;
      next.table = *next.job.table;
      board_.Post(next);
    }
    block_.Sync();

    if (is_first_thread()) state_.ring_position += followers;
    for (uint32_t index = block_.thread(); index < kMaxBlocks; index += Block::kThreads) {
      const auto ticket_of = [index](const Job& job) {
        return uint64_t{job.blocks.Contains(index) ? 1U : 0U} << job.ticket;
      };
      uint64_t tickets = ticket_of(state_.job);
      LUTD_NO_UNROLL
      for (uint32_t i = 0; i < followers; ++i) tickets |= ticket_of(state_.followers[i].job);
      if (tickets == 0) continue;
      board_.RingDoorbell(index, tickets);
      block_.WakeBlock(index);
    }
  }

  // Tells the host of a gap since the last look, which is 0 if there was none. Returns the time.
  LUTD_DEVICE uint32_t LookAtClock(uint32_t last) {
    const uint32_t now = block_.Now();
    if (last != 0 && now - last > kPreemptionTime && is_first_thread()) {
      SystemAtomic<uint32_t>(mailbox_.preempted_at).store(now, stdx::memory_order_relaxed);
    }
    return now;
  }

  // Short jobs and reloads go before long jobs, which still get every sixteenth turn. Within each
  // kind, the jobs take turns in the order of their tickets.
  LUTD_DEVICE uint32_t NextTicket(uint64_t tickets) {
    const auto short_jobs = static_cast<uint32_t>(tickets);
    const uint32_t long_jobs = tickets >> kFirstLongTicket;
    const bool is_long = long_jobs != 0 && (short_jobs == 0 || state_.short_turns >= 15);
    state_.short_turns = is_long || long_jobs == 0 ? 0 : state_.short_turns + 1;
    const uint32_t waiting = is_long ? long_jobs : short_jobs;
    uint8_t& last = state_.last_tickets[is_long ? 1 : 0];
    const uint32_t later = waiting & ~1U << last;
    last = stdx::countr_zero(later != 0 ? later : waiting);
    return is_long ? kFirstLongTicket + last : last;
  }

  LUTD_DEVICE TileRun Claim(uint32_t ticket) {
    if ((state_.joined >> ticket & 1) == 0) board_.Join(block_.index());
    state_.joined |= uint64_t{1} << ticket;
    const uint32_t claim = board_.Claim(ticket, state_);
    const Job& job = state_.job;
    const Tiling& tiling = job.lookup.tiling;
    if (tiling.strategy != Strategy::kRouted) return job.ClaimedRun(claim);
    const TileRun run = RoutedRun(tiling, job.blocks.CountBelow(block_.index()) >> tiling.span_log2,
                                  job.block_count >> tiling.span_log2, state_.routed_turns);
    state_.routed_turns = run.is_last ? 0 : state_.routed_turns + 1;
    return run;
  }

  // For the warp that has just read a job from the ring. It loads the table's descriptor, and
  // starts to fetch the input of a job that the poller will run itself. An SM returns loads in
  // order, so the descriptor's goes first: it comes from device memory, and the input over the bus.
  LUTD_DEVICE void FetchOperands() {
    const Job& job = state_.job;
    if (job.command != Command::kLookup) return;
    const TableDescriptor table = *job.table;
    StartFetch(state_.stage.data(), job.lookup.input, job.early_bytes, block_.lane(),
               Block::kLanes);
    if (!is_first_thread()) return;
    state_.table = table;
    if (job.parcel_words != 0) state_.job.lookup.output = state_.parcel();
  }

  // Whether thread 0 saw a ticket. Other lanes may have read other values, but it makes the claim.
  LUTD_DEVICE bool HasAny(uint64_t tickets) const {
    return block_.AnyLane(is_first_thread() && tickets != 0);
  }

  LUTD_DEVICE void FinishTurn() {
    const Job& job = state_.job;
    const uint64_t first_bad = state_.first_bad;
    state_.first_bad = kNoBadIndex;
    if (!state_.posted) {
      Complete(first_bad);
      return;
    }
    if (first_bad != kNoBadIndex) board_.ReportBadIndex(job.ticket, first_bad);
    if (!state_.run.is_last) return;
    state_.joined &= ~(uint64_t{1} << job.ticket);
    if (board_.Leave(block_.index(), job.ticket)) Complete(board_.FirstBadIndex(job.ticket));
  }

  // The cluster's blocks meet at barriers here. They cannot be waiting in different jobs, because
  // the host gives each at most one reload or routed job at a time.
  LUTD_DEVICE void Reload() {
    const Shelf& next = state_.next_shelf;
    StartFetch(reinterpret_cast<std::byte*>(&state_.next_shelf),
               reinterpret_cast<const std::byte*>(&mailbox_.shelves[block_.index()]), sizeof(Shelf),
               block_.thread(), Block::kThreads);
    AwaitFetch(block_);
    block_.SyncCluster();  // No peer reads this block's tables any more.

    uint32_t loads = 0;
    for (uint32_t i = 0; i < next.size; ++i) {
      const ShelfEntry& wanted = next.entries[i];
      const ShelfEntry* held = state_.shelf.Find(wanted.version_id);
      if (held != nullptr && *held == wanted) continue;
      LoadShare(block_, state_.tables() + wanted.offset, wanted.window, wanted.window_bytes,
                wanted.span_log2);
      ++loads;
    }
    block_.SyncCluster();  // Every peer's share is in place.

    for (uint32_t i = block_.thread(); i < next.size; i += Block::kThreads) {
      state_.shelf.entries[i] = next.entries[i];
    }
    if (is_first_thread()) {
      state_.shelf.size = next.size;
      Count(kOnChipLoads, loads);
    }
  }

  LUTD_DEVICE SystemAtomic<uint64_t> HostCounter(uint32_t counter) {
    return SystemAtomic<uint64_t>(mailbox_.counters[block_.index()].counts[counter]);
  }

  LUTD_DEVICE void Count(Counter counter, uint32_t amount) {
    HostCounter(counter).store(state_.counters[counter] += amount, stdx::memory_order_relaxed);
  }

  // The first warp ends the turn with this, and not with FinishTurn.
  LUTD_DEVICE void SendParcel() {
    const Job& job = state_.job;
    mailbox_.parcels[job.ticket].Send(block_, state_.parcel(), job.parcel_words);
    if (!is_first_thread()) return;
    Complete(state_.first_bad, Block::kAfterLoads);
    state_.first_bad = kNoBadIndex;
  }

  // Release: publishes the output and the counters to the acquire in ResidentKernel::CompletionOf.
  LUTD_DEVICE void Complete(uint64_t first_bad,
                            stdx::memory_order order = stdx::memory_order_release) {
    const Job& job = state_.job;
    SystemAtomic<uint64_t>(mailbox_.completions[job.ticket].word)
        .store(Completion(job.stamp, first_bad).word(), order);
    block_.WakeHost(job.ticket);
  }

  Block block_;
  Mailbox& mailbox_;
  Board& board_;
  BlockState& state_;
};

}  // namespace lutd::resident
