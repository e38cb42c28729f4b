// Where the poller posts a job for other blocks, in device memory.
//
// The poster rings the doorbell of each block in the job's crew. Members claim tiles from a counter
// until none is left, then leave, and the last to leave completes the job. A job therefore ends
// only when no block can look at its posting again, which makes the ticket safe to reuse.
#pragma once

#include <array>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"

namespace lutd::resident {

// All zeros is an empty board.
class Board {
 public:
  // The whole block calls this.
  template <class Block>
  LUTD_DEVICE void Post(const Block& block, const detail::Job& job) {
    if (block.thread() == 0) {
      postings_[job.ticket] = {job, detail::Completion::kNoBadIndex, /*claims=*/0, job.members};
    }
    block.Sync();
    for (uint32_t member = block.thread(); member < detail::kMaxBlocks; member += Block::kThreads) {
      if (!job.crew.Contains(member)) continue;
      // Release: publishes the posting, and all that the ring published, to the acquire in Join.
      Doorbell(member).fetch_or(uint64_t{1} << job.ticket, detail::stdx::memory_order_release);
      block.WakeBlock(member);
    }
  }

  // A bit for each job that the member has yet to leave.
  LUTD_DEVICE uint64_t TicketsFor(uint32_t member) {
    return Doorbell(member).load(detail::stdx::memory_order_relaxed);
  }

  // The rest are for one thread of a member.

  // Comes before the member's first claim on a job.
  LUTD_DEVICE void Join(uint32_t member) {
    // Acquire: pairs with the release in Post. It also empties L1, hence not at every claim.
    static_cast<void>(Doorbell(member).load(detail::stdx::memory_order_acquire));
  }

  // Fills `job`, and returns how many claims it has had before this one.
  LUTD_DEVICE uint32_t Claim(uint32_t ticket, detail::Job& job) {
    Posting& posting = postings_[ticket];
    const uint32_t claim = detail::DeviceAtomic<uint32_t>(posting.claims)
                               .fetch_add(1, detail::stdx::memory_order_relaxed);
    job = posting.job;
    return claim;
  }

  LUTD_DEVICE void ReportBadIndex(uint32_t ticket, uint64_t position) {
    detail::AtomicMin(postings_[ticket].first_bad, position);
  }

  // Returns whether this member was the last.
  LUTD_DEVICE bool Leave(uint32_t member, uint32_t ticket) {
    Doorbell(member).fetch_and(~(uint64_t{1} << ticket), detail::stdx::memory_order_relaxed);
    // Release, then acquire: the last member sees every member's output, and passes it on.
    return detail::DeviceAtomic<uint32_t>(postings_[ticket].members)
               .fetch_sub(1, detail::stdx::memory_order_acq_rel) == 1;
  }

  // For the last member to leave.
  LUTD_DEVICE uint64_t FirstBadIndex(uint32_t ticket) {
    return detail::DeviceAtomic<uint64_t>(postings_[ticket].first_bad)
        .load(detail::stdx::memory_order_relaxed);
  }

 private:
  struct alignas(128) Posting {
    detail::Job job;
    uint64_t first_bad;
    uint32_t claims;
    uint32_t members;  // That have not left.
  };

  // Each on a cache line of its own, since its block spins on it.
  struct alignas(128) TicketSet {
    static_assert(detail::kTickets == 64);
    uint64_t bits;
  };

  LUTD_DEVICE detail::DeviceAtomic<uint64_t> Doorbell(uint32_t member) {
    return detail::DeviceAtomic<uint64_t>(doorbells_[member].bits);
  }

  std::array<Posting, detail::kTickets> postings_;
  std::array<TicketSet, detail::kMaxBlocks> doorbells_;
};

}  // namespace lutd::resident
