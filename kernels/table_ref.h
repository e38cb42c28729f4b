// How a copy of a table is laid out on chip, and the one way to read a table wherever it is.
//
// A copy takes 1, 2, 4, 8 or 16 neighbouring blocks of a cluster, its *span*. Its bytes are dealt
// out to them in stripes, like cards. Stripes ignore row boundaries, so the shares are even for any
// row size, they load as whole vectors, and finding a word needs no division.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/core/sizes.h"
#include "kernels/portable.h"

namespace lutd {

inline constexpr uint32_t kStripeBytes = 128;
inline constexpr uint32_t kMaxSpanLog2 = 4;

// The shared memory that a copy takes in each block of its span.
constexpr uint64_t ShareBytes(uint64_t table_bytes, uint32_t span_log2) {
  return CeilDiv(table_bytes, uint64_t{kStripeBytes} << span_log2) * kStripeBytes;
}

// The whole block copies its share of a table from `master` to `share`.
template <class Block>
LUTD_DEVICE void LoadShare(const Block& block, std::byte* share, const std::byte* master,
                           uint32_t table_bytes, uint32_t span_log2) {
  constexpr uint32_t kInFlight = 4;
  constexpr uint32_t kStepBytes = Block::kThreads * kVectorBytes;
  const uint32_t member = block.index() % (1U << span_log2);
  const auto source = [&](uint32_t at) {
    return ((at / kStripeBytes << span_log2) + member) * kStripeBytes + at % kStripeBytes;
  };
  for (uint32_t first = block.thread() * kVectorBytes; source(first) < table_bytes;
       first += kInFlight * kStepBytes) {
    std::array<Vector, kInFlight> vectors{};
    LUTD_UNROLL
    for (uint32_t i = 0; i < kInFlight; ++i) {
      const uint32_t from = source(first + i * kStepBytes);
      if (from < table_bytes) vectors[i] = LoadAs<Vector>(master + from);
    }
    LUTD_UNROLL
    for (uint32_t i = 0; i < kInFlight; ++i) {
      const uint32_t at = first + i * kStepBytes;
      if (source(at) < table_bytes) StoreAs(share + at, vectors[i]);
    }
  }
}

// Trivially copyable, and owns nothing.
template <class Block>
class TableRef {
 public:
  // A table in one piece: the master, or a copy in this SM.
  LUTD_DEVICE explicit TableRef(const std::byte* bytes) : base_(bytes) {}

  // A copy of which `share` is this block's part.
  LUTD_DEVICE TableRef(const Block& block, const std::byte* share, uint32_t span_log2)
      : base_(share), span_log2_(span_log2), first_rank_(block.rank() >> span_log2 << span_log2) {}

  // `offset` is a multiple of the word's size, so the word lies within one stripe.
  template <class Word>
  LUTD_DEVICE Word Load(uint64_t offset) const {
    if constexpr (Block::kHasClusters) {
      if (span_log2_ != 0) {
        const auto at = static_cast<uint32_t>(offset);
        const uint32_t stripe = at / kStripeBytes;
        const uint32_t in_share = (stripe >> span_log2_) * kStripeBytes + at % kStripeBytes;
        const uint32_t rank = first_rank_ + stripe % (1U << span_log2_);
        return LoadAs<Word>(Block::InPeer(base_ + in_share, rank));
      }
    }
    return LoadAs<Word>(base_ + offset);
  }

 private:
  const std::byte* base_;
  uint32_t span_log2_ = 0;
  uint32_t first_rank_ = 0;
};

}  // namespace lutd
