// Carries a tiny result from the poller to the host without a fence.
//
// Usually the kernel writes a result, waits until it has arrived, and only then says so. That wait
// is a trip over the bus and back, a fifth of a small request. In a parcel, as in the ring, each
// 8-byte word pairs 4 bytes of data with a mark, so the host can see for itself what has arrived.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "lutd/detail/arch/portable.h"

namespace lutd::resident {

// All zeros is an empty parcel. The block and the host take turns at writing it.
class alignas(128) Parcel {
 public:
  static constexpr uint32_t kWords = 128;
  static constexpr uint32_t kBytes = kWords * sizeof(uint32_t);

  // Every lane of one warp calls this.
  template <class Block>
  LUTD_DEVICE void Send(const Block& block, const std::byte* data, uint32_t words) {
    LUTD_NO_UNROLL
    for (uint32_t i = block.lane(); i < words; i += Block::kLanes) {
      const auto piece = detail::LoadAs<uint32_t>(data + i * sizeof(uint32_t));
      detail::SystemAtomic<uint64_t>(words_[i]).store(kMark | piece,
                                                      detail::stdx::memory_order_relaxed);
    }
  }

  // For the host. Copies the data and empties the parcel, if all of it has arrived.
  bool TryTake(std::byte* to, uint32_t words) {
    std::array<uint32_t, kWords> pieces;
    uint64_t marks = kMark;
    for (uint32_t i = 0; i < words; ++i) {
      const uint64_t word = std::atomic_ref(words_[i]).load(std::memory_order_relaxed);
      marks &= word;
      pieces[i] = static_cast<uint32_t>(word);
    }
    if (marks == 0) return false;
    std::memcpy(to, pieces.data(), words * sizeof(uint32_t));
    // Atomic too, since no fence orders these stores after the block's. The ring orders them before
    // those of the next job with this ticket.
    for (uint32_t i = 0; i < words; ++i) {
      std::atomic_ref(words_[i]).store(0, std::memory_order_relaxed);
    }
    return true;
  }

 private:
  static constexpr uint64_t kMark = uint64_t{1} << 32;

  std::array<uint64_t, kWords> words_;
};

}  // namespace lutd::resident
