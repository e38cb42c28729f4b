// The gather from a table that is spread over a cluster, through a Router.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/gather/exchange.h"
#include "lutd/detail/gather/router.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// Only narrow rows gain. Wider ones take so long to write that reading them from L2 is no limit.
constexpr bool CanRoute(uint32_t row_bytes) {
  return row_bytes <= kVectorBytes && std::has_single_bit(row_bytes);
}

// Whether to keep part of a table that is too large for the chip. With much less on chip, a gather
// is faster with all the SMs and their L1.
constexpr bool IsWorthAPart(uint64_t size_bytes, uint64_t capacity_bytes) {
  return size_bytes <= capacity_bytes * 3 / 2;
}

// The rows that a warp takes in a round: as many as its registers and the Exchange's slots allow.
constexpr uint32_t RoundItems(uint32_t row_bytes, uint32_t span_log2) {
  const bool is_widest = span_log2 == kMaxSpanLog2;
  if (row_bytes == kVectorBytes) return 32 * (is_widest ? 3 : 4);
  if (row_bytes == 8) return 32 * 6;
  return 32 * (is_widest ? 8 : 12);
}

// A routed tile is one round of every warp that holds one copy.
constexpr uint32_t RoutedTileItems(uint32_t row_bytes, uint32_t span_log2) {
  return RoundItems(row_bytes, span_log2) * kExchangeWarps << span_log2;
}

constexpr uint32_t RoutedItems(const Lookup& lookup, const TileRun& run) {
  const uint32_t tile_items = RoutedTileItems(lookup.tiling.row_bytes, lookup.tiling.span_log2);
  return std::min(run.count * tile_items, lookup.count - run.first * tile_items);
}

// The run that the blocks of one copy of the table take in their turn number `turn`. Each copy has
// an equal part of the tiles, so its blocks agree on every run without talking to each other.
constexpr TileRun RoutedRun(const Tiling& tiling, uint32_t copy, uint32_t copies, uint32_t turn) {
  const uint32_t first = tiling.tiles * copy / copies + turn * tiling.longest_run;
  const uint32_t left = tiling.tiles * (copy + 1) / copies - first;
  return {first, std::min<uint32_t>(left, tiling.longest_run), left <= tiling.longest_run};
}

// Every block of a copy runs the same tiles.
template <class Block, class Row, uint32_t kSpanLog2>
class RoutedGather {
 public:
  LUTD_DEVICE RoutedGather(const Block& block, const TableDescriptor& descriptor,
                           const Lookup& lookup, const TileRun& run, const TableRef<Block>& table,
                           std::byte* memory, ExchangeBarriers& barriers)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        router_(block, table, memory, barriers),
        tiles_(run.count),
        first_(run.first * kTileItems),
        indices_(descriptor, lookup, first_, RoutedItems(lookup, run)) {}

  LUTD_DEVICE void Run(auto& first_bad) {
    constexpr uint32_t kWarps = Block::kThreads / Block::kLanes;
    constexpr uint32_t kStep = kRoundItems * kWarps * kSpan;
    const uint32_t in_span = block_.rank() % kSpan;
    uint32_t round = (in_span * kWarps + block_.warp()) * kRoundItems;
    Batch batch = Fetch(round);
    LUTD_NO_UNROLL
    for (uint32_t left = tiles_ * (kExchangeWarps / kWarps); left != 0; --left, round += kStep) {
      // A thread whose batch needs the slow loop still trades, since its peers wait for it. It then
      // ignores its own answers.
      const bool is_fast = indices_.AllInRange(batch);
      const Pending pending = router_.Ask(batch, is_fast);
      batch = Fetch(round + kStep);
      indices_.PrefetchIndices(round + 2 * kStep, kRoundItems, block_.lane(), Block::kLanes);
      router_.Trade();

      const uint64_t offset = uint64_t{first_ + round + block_.lane() * kGroup} * kRowBytes;
      if (is_fast) {
        Write(pending, lookup_.output + offset);
      } else {
        GatherSlowly(descriptor_, lookup_, offset, kItems / kGroup, InRound(kGroup) * kRowBytes,
                     kGroup, kRowBytes, first_bad);
      }
    }
    router_.Close();
  }

 private:
  static constexpr uint32_t kSpan = 1 << kSpanLog2;
  static constexpr uint32_t kRowBytes = sizeof(Row);
  static constexpr uint32_t kRoundItems = RoundItems(kRowBytes, kSpanLog2);
  static constexpr uint32_t kTileItems = RoutedTileItems(kRowBytes, kSpanLog2);
  // A thread's rows in a round, and how many neighbours it loads and stores at once.
  static constexpr uint32_t kItems = kRoundItems / Block::kLanes;
  static constexpr uint32_t kGroup = std::min(kVectorBytes / kRowBytes, 4U);

  using Pending = Router<Block, Row, kSpanLog2, kItems>::Pending;
  using Batch = IndexStream::Batch<kItems>;

  // The distance in the round from a thread's first row to its row `i`.
  static constexpr uint32_t InRound(uint32_t i) {
    return i / kGroup * kGroup * Block::kLanes + i % kGroup;
  }

  LUTD_DEVICE Batch Fetch(uint32_t round) const {
    const uint32_t first = round + block_.lane() * kGroup;
    if (first + InRound(kItems - 1) < indices_.count()) {
      return indices_.Fetch<kItems, kGroup>(first, [](uint32_t i) { return InRound(i); });
    }
    Batch partial;
    partial.fill(UINT32_MAX);
    return partial;
  }

  LUTD_DEVICE void Write(Pending pending, std::byte* output) const {
    std::array<Pack<Row, kGroup>, kItems / kGroup> packs;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      packs[i / kGroup][i % kGroup] = router_.Answer(pending, i);
    }
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; i += kGroup) {
      StoreOnce(output + InRound(i) * sizeof(Row), packs[i / kGroup]);
    }
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  Router<Block, Row, kSpanLog2, kItems> router_;
  const uint32_t tiles_;
  const uint32_t first_;
  const IndexStream indices_;
};

// Runs the loop for the lookup's span.
template <class Row, uint32_t kSpanLog2 = 1, class Block>
LUTD_DEVICE void Route(const Block& block, const TableDescriptor& descriptor, const Lookup& lookup,
                       const TileRun& run, const TableRef<Block>& table, std::byte* memory,
                       ExchangeBarriers& barriers, auto& first_bad) {
  if constexpr (kSpanLog2 < kMaxSpanLog2) {
    if (lookup.tiling.span_log2 > kSpanLog2) {
      Route<Row, kSpanLog2 + 1>(block, descriptor, lookup, run, table, memory, barriers, first_bad);
      return;
    }
  }
  RoutedGather<Block, Row, kSpanLog2>(block, descriptor, lookup, run, table, memory, barriers)
      .Run(first_bad);
}

}  // namespace lutd::detail
