// Reads words from a table that is spread over a cluster, in such a way that every read is local.
//
// A word in this block's share is read on the spot, and one in a peer's is asked for through the
// Exchange. Any other comes from the master: one that is not on chip, or whose peer has been asked
// for too many in this round. Skewed indices therefore cost no more rounds than even ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/gather/exchange.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// The start of shared memory, in a kernel that routes and ends.
struct alignas(kStripeBytes) RoutingState {
  std::array<std::byte, kExchangeBytes> exchange;
  std::array<ExchangeBarriers, kExchangeWarps> barriers;
};

// Every warp of every block of a copy takes the same number of rounds, in each of which a thread
// reads `kItems` words: Ask, Trade, and then Answer for each. The loop is bound by its integer
// instructions, and a span that the compiler knows saves a third of them.
template <class Block, class Row, uint32_t kSpanLog2, uint32_t kItems>
class Router {
 public:
  // For each of a thread's rows in a round: where it will be after the trade, as an offset from the
  // exchange's memory, or else `kInMaster` and the row itself.
  struct Pending {
    std::array<uint32_t, kItems> places;
    std::array<Row, kItems> from_master;
  };

  LUTD_DEVICE Router(const Block& block, const TableRef<Block>& table, std::byte* memory,
                     ExchangeBarriers& barriers)
      : table_(table.template WithSpan<kSpanLog2>()),
        memory_(memory),
        exchange_(block, memory, barriers, table.share()) {}

  // Unless `is_wanted`, the rows may be out of range, and the answers mean nothing.
  LUTD_DEVICE Pending Ask(const std::array<uint32_t, kItems>& rows, bool is_wanted) const {
    std::array<uint32_t, kItems> in_window;
    std::array<uint32_t, kItems> hops;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      in_window[i] = Opaque(table_.InWindow(rows[i] * kRowBytes));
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
    if (farthest != kInMaster || !is_wanted) return pending;

    LUTD_UNROLL
    for (uint32_t i = 0; i < kItems; ++i) {
      if (pending.places[i] != kInMaster) continue;
      pending.from_master[i] = table_.template FromMaster<Row>(in_window[i]);
    }
    return pending;
  }

  LUTD_DEVICE void Trade() { exchange_.Trade(); }

  LUTD_DEVICE Row Answer(const Pending& pending, uint32_t i) const {
    Row row = pending.from_master[i];
    if (pending.places[i] != kInMaster) row = LoadAs<Row>(memory_ + pending.places[i]);
    return row;
  }

  // After the last round.
  LUTD_DEVICE void Close() const { exchange_.Close(); }

 private:
  static constexpr uint32_t kRowBytes = sizeof(Row);
  static constexpr uint32_t kInMaster = UINT32_MAX;

  using Cell = std::conditional_t<(kRowBytes < 4), uint32_t, Row>;

  LUTD_DEVICE uint32_t Place(const std::byte* address) const { return address - memory_; }

  const TableRef<Block> table_;
  std::byte* const memory_;
  Exchange<Block, Cell, 1U << kSpanLog2> exchange_;
};

}  // namespace lutd::detail
