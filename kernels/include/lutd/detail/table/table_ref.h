// How a copy of a table is laid out on chip, and the one way to read a table wherever it is.
//
// A copy holds a *window* of the table's bytes: all of them, if they fit. It takes 1, 2, 4, 8 or 16
// neighbouring blocks of a cluster, its *span*. Its bytes are dealt out to them in stripes, like
// cards. Stripes ignore row boundaries, so the shares are even for any row size, they load as whole
// vectors, and finding a word needs no division.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/sizes.h"

namespace lutd::detail {

inline constexpr uint32_t kStripeBytes = 128;
inline constexpr uint32_t kMaxSpanLog2 = 4;

// The shared memory that a copy takes in each block of its span.
constexpr uint64_t ShareBytes(uint64_t window_bytes, uint32_t span_log2) {
  return CeilDiv(window_bytes, uint64_t{kStripeBytes} << span_log2) * kStripeBytes;
}

// The whole block copies its share of `window` to `share`.
template <class Block>
LUTD_DEVICE void LoadShare(const Block& block, std::byte* share, const std::byte* window,
                           uint32_t window_bytes, uint32_t span_log2) {
  const uint32_t step_bytes = block.threads() * kVectorBytes;
  const uint32_t in_span = block.index() % (1U << span_log2);
  const auto source = [&](uint32_t at) {
    return ((at / kStripeBytes << span_log2) + in_span) * kStripeBytes + at % kStripeBytes;
  };
  for (uint32_t at = block.thread() * kVectorBytes; source(at) < window_bytes; at += step_bytes) {
    StartCopy(share + at, window + source(at));
  }
  AwaitCopies();
}

// A table that is whole in this SM, so that a read is one instruction. The tightest loops are
// compiled for this as well as for TableRef.
struct LocalRef {
  template <class Word>
  LUTD_DEVICE Word Load(uint32_t offset) const {
    return LoadAs<Word>(bytes + offset);
  }

  // The same table, with offsets that count from `offset`.
  LUTD_DEVICE LocalRef From(uint32_t offset) const { return {Opaque(bytes + offset)}; }

  const std::byte* bytes;
};

// A table that is not on chip at all, and may be of any size.
struct MasterRef {
  template <class Word>
  LUTD_DEVICE Word Load(uint64_t offset) const {
    return LoadGlobal<Word>(bytes + offset);
  }

  LUTD_DEVICE MasterRef From(uint32_t offset) const { return {OpaqueGlobal(bytes + offset)}; }

  const std::byte* bytes;
};

// Trivially copyable, and owns nothing.
template <class Block>
class TableRef {
 public:
  // `share` is this block's part of the copy. With a window of no bytes, there is no copy.
  LUTD_DEVICE TableRef(const Block& block, const std::byte* master, uint64_t window_offset,
                       uint32_t window_bytes, const std::byte* share, uint32_t span_log2)
      : master_(master),
        window_offset_(window_offset),
        window_bytes_(window_bytes),
        share_(Opaque(share)),
        span_log2_(Block::kHasClusters ? span_log2 : 0),
        rank_(block.rank()) {}

  // Reads only this block and its nearest peers, `blocks` in all, and the master for the rest.
  // Reads of peers and reads of L2 use separate hardware, so under load their rates add up.
  LUTD_DEVICE void LimitPeers(uint32_t blocks) { far_hops_ = -std::max(blocks, 1U); }
  LUTD_DEVICE uint32_t span() const { return 1U << span_log2_; }

  // `offset` is a multiple of the word's size, so the word lies within one stripe. Offsets of 32
  // bits are faster, and serve tables of up to 4 GiB.
  template <class Word, class Offset>
  LUTD_DEVICE Word Load(Offset offset) const {
    return LoadAs<Word>(Find(offset));
  }

  // Where to read the byte at `offset`, and the rest of its stripe.
  template <class Offset>
  LUTD_DEVICE const std::byte* Find(Offset offset) const {
    const Offset at = InWindow(offset);
    const std::byte* on_chip = share_ + InShare(at);
    if constexpr (Block::kHasClusters) on_chip = Block::InPeer(on_chip, rank_ ^ Hop(at));
    // Choosing between addresses, and not between loads, leaves the code without branches.
    const bool is_near = (Hop(at) & far_hops_) == 0;
    const bool is_held = Holds(at);
    return is_near && is_held ? on_chip : master_ + offset;
  }

  // The same table, with offsets that count from `offset`.
  LUTD_DEVICE TableRef From(uint32_t offset) const {
    TableRef later = *this;
    later.master_ += offset;
    later.window_offset_ -= offset;
    return later;
  }

  // Tells the compiler what the span is.
  template <uint32_t kSpanLog2>
  LUTD_DEVICE TableRef WithSpan() const {
    TableRef same = *this;
    same.span_log2_ = kSpanLog2;
    return same;
  }

  // The single steps of Find, for the routed gather, which does them in different blocks.

  template <class Offset>
  LUTD_DEVICE Offset InWindow(Offset offset) const {
    return offset - static_cast<Offset>(window_offset_);
  }
  template <class Offset>
  LUTD_DEVICE bool Holds(Offset at) const {
    return at < window_bytes_;
  }
  // The block that holds byte `at` of the window has the rank `rank() ^ Hop(at)`.
  LUTD_DEVICE uint32_t Hop(uint32_t at) const {
    return (at / kStripeBytes ^ rank_) & ((1U << span_log2_) - 1);
  }
  LUTD_DEVICE uint32_t InShare(uint32_t at) const {
    const uint32_t shifted = at >> span_log2_;
    return shifted ^ (shifted ^ at) % kStripeBytes;  // With the low bits of `at`.
  }
  template <class Word>
  LUTD_DEVICE Word FromMaster(uint32_t at) const {
    return LoadGlobal<Word>(master_ + (at + static_cast<uint32_t>(window_offset_)));
  }
  LUTD_DEVICE LocalRef share() const { return {share_}; }

 private:
  const std::byte* master_;
  uint64_t window_offset_;
  uint32_t window_bytes_;
  const std::byte* share_;
  uint32_t span_log2_;
  uint32_t rank_;
  uint32_t far_hops_ = 0;  // A hop with any of these bits is read from the master. See LimitPeers.
};

}  // namespace lutd::detail
