// A queue of jobs from the host to one block, in host memory.
//
// Reading host memory takes the GPU over a microsecond, so the read that finds a job must also
// deliver it. Only 8 bytes cross the bus atomically, so each 8-byte word of a slot pairs 4 bytes of
// the job with the job's position in the queue. A warp reads the slot, one word a lane, and has a
// whole job once every word shows the position that it waits for.
//
// The reader never reports its progress. There are as many slots as tickets and the slots are read
// in order, so a writer that holds a ticket always finds the next slot free.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "kernels/resident/job.h"
#include "lutd/detail/arch/portable.h"

namespace lutd::resident {

struct Ring {
  static constexpr uint32_t kSlots = kTickets;
  static constexpr uint32_t kWords = sizeof(Job) / sizeof(uint32_t);
  static_assert(kWords == 32, "a job must arrive in one read by one warp");
  static_assert((kSlots & (kSlots - 1)) == 0, "positions wrap at 2^32");

  struct alignas(128) Slot {
    std::array<uint64_t, kWords> words;
  };
  std::array<Slot, kSlots> slots;
};

// The host's end. One thread at a time.
class RingWriter {
 public:
  RingWriter(Ring& ring, uint32_t first_position)
      : ring_(&ring), position_(first_position - Ring::kSlots) {
    // Fill the slots as if a lap had gone before, so that none looks ready.
    while (position_ != first_position) Push(Job{});
  }

  void Push(const Job& job) {
    std::array<uint32_t, Ring::kWords> pieces;
    std::memcpy(pieces.data(), &job, sizeof job);
    Ring::Slot& slot = ring_->slots[position_ % Ring::kSlots];
    for (uint32_t i = 0; i < Ring::kWords; ++i) {
      // Release: publishes the job's inputs and its table to the acquire in TryRead.
      std::atomic_ref(slot.words[i])
          .store(uint64_t{position_} << 32 | pieces[i], std::memory_order_release);
    }
    ++position_;
  }

  uint32_t position() const { return position_; }

 private:
  Ring* ring_;
  uint32_t position_;
};

// The block's end, which every lane of one warp calls in step. Fills `job`, which the lanes share,
// if the one at `position` has arrived. If not, leaves rubbish there.
template <class Block>
LUTD_DEVICE bool TryRead(const Block& block, Ring& ring, uint32_t position, Job& job) {
  Ring::Slot& slot = ring.slots[position % Ring::kSlots];
  bool arrived = true;
  for (uint32_t first = 0; first < Ring::kWords; first += Block::kLanes) {
    const uint32_t i = first + block.lane();
    // Acquire: pairs with the release in Push.
    const uint64_t word = SystemAtomic<uint64_t>(slot.words[i]).load(stdx::memory_order_acquire);
    arrived &= word >> 32 == position;
    StoreAs(reinterpret_cast<std::byte*>(&job) + i * sizeof(uint32_t), static_cast<uint32_t>(word));
  }
  return !block.AnyLane(!arrived);
}

}  // namespace lutd::resident
