// Where the poller posts a job for other blocks, in device memory.
//
// The poller rings the doorbell of each of the job's blocks. They claim tiles from a counter
// until none is left, then leave, and the last to leave completes the job. A job therefore ends
// only when no block can look at its posting again, which makes the ticket safe to reuse.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/resident/job.h"
#include "lutd/detail/arch/portable.h"

namespace lutd::resident {

// All zeros is an empty board.
class Board {
 public:
  // One thread writes a job's posting. After a barrier, any thread can ring for it.
  LUTD_DEVICE void Post(const LoadedJob& loaded) {
    Posting& posting = postings_[loaded.job.ticket];
    Copy(loaded, posting.loaded);
    posting.first_bad = kNoBadIndex;
    posting.claims = 0;
    posting.blocks_left = loaded.job.block_count;
  }

  // Gives the block a job for each bit of `tickets`.
  LUTD_DEVICE void RingDoorbell(uint32_t index, uint64_t tickets) {
    // Release: publishes the postings, and all that the ring published, to the acquire in Join.
    Doorbell(index).fetch_or(tickets, stdx::memory_order_release);
  }

  // A bit for each job that the block has yet to leave.
  LUTD_DEVICE uint64_t TicketsFor(uint32_t index) {
    return Doorbell(index).load(stdx::memory_order_relaxed);
  }

  // The rest are for one thread of a block.

  // Comes before the block's first claim on a job.
  LUTD_DEVICE void Join(uint32_t index) {
    // Acquire: pairs with the release in RingDoorbell. It also empties L1, so it is done once for a
    // job.
    static_cast<void>(Doorbell(index).load(stdx::memory_order_acquire));
  }

  // Fills `loaded`, and returns how many claims the job has had before this one.
  LUTD_DEVICE uint32_t Claim(uint32_t ticket, LoadedJob& loaded) {
    Posting& posting = postings_[ticket];
    const uint32_t claim =
        DeviceAtomic<uint32_t>(posting.claims).fetch_add(1, stdx::memory_order_relaxed);
    Copy(posting.loaded, loaded);
    return claim;
  }

  LUTD_DEVICE void ReportBadIndex(uint32_t ticket, uint64_t position) {
    AtomicMin(postings_[ticket].first_bad, position);
  }

  // Returns whether this block was the last.
  LUTD_DEVICE bool Leave(uint32_t index, uint32_t ticket) {
    Doorbell(index).fetch_and(~(uint64_t{1} << ticket), stdx::memory_order_relaxed);
    // Release, then acquire: the last block sees every block's output, and passes it on.
    return DeviceAtomic<uint32_t>(postings_[ticket].blocks_left)
               .fetch_sub(1, stdx::memory_order_acq_rel) == 1;
  }

  // For the last block to leave.
  LUTD_DEVICE uint64_t FirstBadIndex(uint32_t ticket) {
    return DeviceAtomic<uint64_t>(postings_[ticket].first_bad).load(stdx::memory_order_relaxed);
  }

 private:
  struct alignas(128) Posting {
    LoadedJob loaded;
    uint64_t first_bad;
    uint32_t claims;
    uint32_t blocks_left;  // That have not left the job.
  };

  // Each on a cache line of its own, since its block spins on it.
  struct alignas(128) TicketSet {
    static_assert(kTickets == 64);
    uint64_t bits;
  };

  // In whole vectors, all loaded before any is stored. nvcc would assign a struct byte by byte.
  static LUTD_DEVICE void Copy(const LoadedJob& from, LoadedJob& to) {
    using Vectors = std::array<Vector, sizeof(LoadedJob) / kVectorBytes>;
    StoreAs(reinterpret_cast<std::byte*>(&to),
            LoadAs<Vectors>(reinterpret_cast<const std::byte*>(&from)));
  }

  LUTD_DEVICE DeviceAtomic<uint64_t> Doorbell(uint32_t index) {
    return DeviceAtomic<uint64_t>(doorbells_[index].bits);
  }

  std::array<Posting, kTickets> postings_;
  std::array<TicketSet, kMaxBlocks> doorbells_;
};

}  // namespace lutd::resident
