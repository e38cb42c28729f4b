// Copying a lookup's inputs to shared memory, and reading them there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"

namespace lutd::detail {

// `threads` threads, of which this is number `thread`, start to copy `size_bytes` into shared
// memory, rounded up to whole vectors. From the host that takes over a microsecond, in which the
// block can do something else.
LUTD_DEVICE void StartFetch(std::byte* to, const std::byte* from, uint32_t size_bytes,
                            uint32_t thread, uint32_t threads) {
  LUTD_NO_UNROLL
  for (uint32_t at = thread * kVectorBytes; at < size_bytes; at += threads * kVectorBytes) {
    StartCopy(to + at, from + at);
  }
}

// The whole block waits for every fetch that its threads have started.
template <class Block>
LUTD_DEVICE void AwaitFetch(const Block& block) {
  AwaitCopies();
  block.Sync();
}

// Some neighbouring numbers of an input, on their way into shared memory or already there.
class StagedNumbers {
 public:
  // The shared memory that numbers of this size take: either end may add the rest of a vector.
  static constexpr uint32_t BytesFor(uint32_t size_bytes) { return size_bytes + 2 * kVectorBytes; }

  // The whole block starts to fetch `count` numbers of `array`. Read them after AwaitFetch.
  template <class Block>
  LUTD_DEVICE StagedNumbers(const Block& block, std::byte* stage, const std::byte* array,
                            NumberType type, uint64_t first, uint32_t count)
      : stage_(stage), type_(type), lead_bytes_(first * type.size_bytes % kVectorBytes) {
    StartFetch(stage, array + (first * type.size_bytes - lead_bytes_),
               lead_bytes_ + count * type.size_bytes, block.thread(), Block::kThreads);
  }

  // As LoadBits, but with no branch, so that the loads of several numbers overlap. It reads the
  // aligned 8 bytes around the number, which only a padded buffer allows.
  LUTD_DEVICE uint64_t operator[](uint32_t i) const {
    const uint32_t at = lead_bytes_ + i * type_.size_bytes;
    return LoadAs<uint64_t>(stage_ + (at & ~7U)) >> at % 8 * 8 & type_.mask();
  }

 private:
  const std::byte* stage_;
  NumberType type_;
  uint32_t lead_bytes_;
};

// Where a staged gather or interp keeps its tile's input.
struct Stage {
  // Starts to fetch the items, which have `numbers` numbers each.
  template <class Block>
  LUTD_DEVICE StagedNumbers Fetch(const Block& block, const Lookup& lookup, const RunExtent& extent,
                                  uint32_t numbers) const {
    const uint32_t count = is_prefetched ? 0 : extent.items * numbers;
    return {block, bytes, lookup.input, lookup.input_type, extent.first_item * numbers, count};
  }

  std::byte* bytes;            // `kStageBytes` of shared memory.
  bool is_prefetched = false;  // Whether the block has already started to fetch the whole input.
};

}  // namespace lutd::detail
