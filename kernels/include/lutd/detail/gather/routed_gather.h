// The gather from a table that is spread over a cluster, in which every read of the table is local.
//
// A row in this block's share is read on the spot, and one in a peer's is asked for through the
// Exchange. Any other comes from the master: one that is not on chip, or whose peer has been asked
// for too many in this round. Skewed indices therefore cost no more rounds than even ones.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/gather/exchange.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/tile_run.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// Wider rows take so long to write that L2 keeps up with them.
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

// A routed tile is one round of every warp of a team.
constexpr uint32_t RoutedTileItems(uint32_t row_bytes, uint32_t span_log2) {
  return RoundItems(row_bytes, span_log2) * kTradingWarps << span_log2;
}

constexpr uint32_t RoutedItems(const Job& job, const TileRun& run) {
  const uint32_t tile_items = RoutedTileItems(job.table.row_bytes, job.gather.span_log2);
  return std::min(run.count * tile_items, job.count - run.first * tile_items);
}

inline constexpr uint32_t kLongestRoutedRun = 48;

constexpr void CutIntoRounds(Job& job, uint32_t span_log2) {
  job.road = Road::kRouted;
  job.gather.span_log2 = span_log2;
  job.tiles = CeilDiv(job.count, RoutedTileItems(job.table.row_bytes, span_log2));
  job.longest_run = kLongestRoutedRun;
}

// Every block of the team runs the same tiles. The loop is bound by its integer instructions, and
// a span that the compiler knows saves a third of them.
template <class Block, class Row, uint32_t kSpanLog2>
class RoutedGather {
 public:
  LUTD_DEVICE RoutedGather(const Block& block, const Job& job, const TileRun& run,
                           const TableRef<Block>& table, std::byte* memory, TradeBarriers& barriers)
      : block_(block),
        job_(job),
        table_(table.template WithSpan<kSpanLog2>()),
        memory_(memory),
        exchange_(block, memory, barriers, table.share()),
        tiles_(run.count),
        first_(run.first * kTileItems),
        indices_(job, first_, RoutedItems(job, run)) {}

  LUTD_DEVICE void Run(uint64_t& first_bad) {
    constexpr uint32_t kWarps = Block::kThreads / Block::kLanes;
    constexpr uint32_t kStep = kRoundItems * kWarps * kSpan;
    const uint32_t member = block_.rank() % kSpan;
    uint32_t round = (member * kWarps + block_.warp()) * kRoundItems;
    Batch batch = Fetch(round);
    LUTD_NO_UNROLL
    for (uint32_t left = tiles_ * (kTradingWarps / kWarps); left != 0; --left, round += kStep) {
      // A thread that is not fast still trades, for its peers' sake, and drops its own answers.
      const bool is_fast = indices_.AllPlain(batch);
      const Pending pending = Ask(batch, is_fast);
      batch = Fetch(round + kStep);
      indices_.Expect(round + 2 * kStep, kRoundItems, block_.lane(), Block::kLanes);
      exchange_.Trade();

      const uint64_t offset = uint64_t{first_ + round + block_.lane() * kGroup} * kRowBytes;
      if (is_fast) {
        Write(pending, job_.output + offset);
      } else {
        GatherSlowly(job_, offset, kItems / kGroup, InRound(kGroup) * kRowBytes, kGroup, kRowBytes,
                     first_bad);
      }
    }
    exchange_.Close();
  }

 private:
  static constexpr uint32_t kSpan = 1 << kSpanLog2;
  static constexpr uint32_t kRowBytes = sizeof(Row);
  static constexpr uint32_t kRoundItems = RoundItems(kRowBytes, kSpanLog2);
  static constexpr uint32_t kTileItems = RoutedTileItems(kRowBytes, kSpanLog2);
  // A thread's rows in a round, and how many neighbours it loads and stores at once.
  static constexpr uint32_t kItems = kRoundItems / Block::kLanes;
  static constexpr uint32_t kGroup = std::min(kVectorBytes / kRowBytes, 4U);
  static constexpr uint32_t kInMaster = UINT32_MAX;

  using Cell = std::conditional_t<(kRowBytes < 4), uint32_t, Row>;
  using Batch = IndexStream::Batch<kItems>;

  // Where a round's rows will be, from the start of the exchange's memory, or else the rows.
  struct Pending {
    std::array<uint32_t, kItems> places;
    std::array<Row, kItems> from_master;
  };

  // From a thread's first row to its row `i`.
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

  LUTD_DEVICE Pending Ask(const Batch& rows, bool is_fast) const {
    std::array<uint32_t, kItems> in_window;
    std::array<uint32_t, kItems> hops;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      in_window[i] = Settled(table_.InWindow(rows[i] * kRowBytes));
      hops[i] = table_.Holds(in_window[i]) ? table_.Hop(in_window[i]) : 0;
    }
    const auto slots = exchange_.Reserve(hops);

    Pending pending{};
    uint32_t farthest = 0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      const uint32_t at = in_window[i];
      const uint32_t in_share = table_.InShare(at);
      uint32_t& place = pending.places[i];
      place = table_.Holds(at) && hops[i] == 0 ? Place(table_.share().bytes) + in_share : kInMaster;
      if (slots[i].exists) {
        exchange_.Ask(slots[i], in_share);
        place = Place(exchange_.Answer(slots[i])) + (kRowBytes < 4 ? at % 4 : 0);
      }
      farthest = std::max(farthest, place);
    }
    if (farthest != kInMaster || !is_fast) return pending;

    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      if (pending.places[i] != kInMaster) continue;
      pending.from_master[i] = table_.template FromMaster<Row>(in_window[i]);
    }
    return pending;
  }

  LUTD_DEVICE uint32_t Place(const std::byte* address) const { return address - memory_; }

  LUTD_DEVICE void Write(Pending pending, std::byte* output) const {
    std::array<Pack<Row, kGroup>, kItems / kGroup> packs;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      Row row = pending.from_master[i];
      if (pending.places[i] != kInMaster) row = LoadAs<Row>(memory_ + pending.places[i]);
      packs[i / kGroup][i % kGroup] = row;
    }
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; i += kGroup) {
      StoreOnce(output + InRound(i) * sizeof(Row), packs[i / kGroup]);
    }
  }

  const Block& block_;
  const Job& job_;
  const TableRef<Block> table_;
  std::byte* const memory_;
  Exchange<Block, Cell, kSpan> exchange_;
  const uint32_t tiles_;
  const uint32_t first_;
  const IndexStream indices_;
};

// Runs the loop for the job's span.
template <class Row, uint32_t kSpanLog2 = 1, class Block>
LUTD_DEVICE void Route(const Block& block, const Job& job, const TileRun& run,
                       const TableRef<Block>& table, std::byte* memory, TradeBarriers& barriers,
                       uint64_t& first_bad) {
  if constexpr (kSpanLog2 < kMaxSpanLog2) {
    if (job.gather.span_log2 > kSpanLog2) {
      Route<Row, kSpanLog2 + 1>(block, job, run, table, memory, barriers, first_bad);
      return;
    }
  }
  RoutedGather<Block, Row, kSpanLog2>(block, job, run, table, memory, barriers).Run(first_bad);
}

}  // namespace lutd::detail
