// Copying a job's inputs to shared memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"

namespace lutd::detail {

// From this size on the bus is the limit, and loads use it a little better than asynchronous
// copies.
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

}  // namespace lutd::detail
