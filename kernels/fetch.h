// Asking for inputs before they are needed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/portable.h"

namespace lutd {

// Asynchronous copies use the bus a third less well than loads do, which tells from this size on.
inline constexpr uint32_t kLargeFetchBytes = 4096;

// The whole block starts to copy `size_bytes`, rounded up to whole vectors, into its shared memory.
// From the host that takes over a microsecond, in which the block can do something else.
template <class Block>
LUTD_DEVICE void StartFetch(const Block& block, std::byte* to, const std::byte* from,
                            uint32_t size_bytes) {
  LUTD_NO_UNROLL
  for (uint32_t at = block.thread() * kVectorBytes; at < size_bytes;
       at += Block::kThreads * kVectorBytes) {
    if (size_bytes < kLargeFetchBytes) {
      StartCopy(to + at, from + at);
    } else {
      StoreAs(to + at, LoadOnce<Vector>(from + at));
    }
  }
}

template <class Block>
LUTD_DEVICE void AwaitFetch(const Block& block) {
  AwaitCopies();
  block.Sync();
}

// `threads` threads, of which this is number `thread`, bring bytes `first` to `end` of an array in
// device memory into L2. A load holds a line of L1 until its data is back, and with shared memory
// full there are too few lines to cover the way to DRAM. A prefetch holds none.
LUTD_DEVICE void Prefetch(const std::byte* array, uint32_t first, uint32_t end, uint32_t thread,
                          uint32_t threads) {
  constexpr uint32_t kLineBytes = 128;
  LUTD_NO_UNROLL
  for (uint32_t at = first + thread * kLineBytes; at < end; at += threads * kLineBytes) {
    PrefetchLine(array + at);
  }
}

}  // namespace lutd
