// Which rows of a launch's tables go on chip, and where in a block's shared memory. Needs no CUDA.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

#include "lutd/detail/sizes.h"
#include "lutd/detail/table/bank_layout.h"
#include "lutd/detail/table/table_ref.h"
#include "lutd/table_options.h"

namespace lutd::detail {

// Wider clusters leave SMs unused, and random reads of their peers are slower than those of L2.
inline constexpr uint32_t kPairLog2 = 1;

struct TableNeeds {
  constexpr uint64_t size_bytes() const { return rows * row_bytes; }

  uint64_t rows;
  uint32_t row_bytes;
  uint32_t row_alignment;
  TableOptions options;
};

// What a block has to offer.
struct Room {
  uint32_t offset;  // In dynamic shared memory.
  uint32_t size_bytes;
  bool has_clusters;
  uint64_t blocks_per_sm = 1;  // In the whole grid. Each of them loads the tables.
  uint32_t block_threads = 0;  // Matters only if there are many.
};

// How far the reads of a launch have to go. Loading sets it to a constant, so after inlining a read
// has the code for one case alone. Each case covers those before it.
enum class Reach : uint8_t {
  kNotLoaded,
  kSm,       // Each table is whole in this SM.
  kDirect,   // Or wholly in device memory.
  kSplit,    // Or partly in each.
  kCluster,  // Or also in the other SM of a pair.
};

// A table's place in a block's shared memory.
struct Spot {
  constexpr bool is_whole() const {
    return placement == TablePlacement::kPerBank || placement == TablePlacement::kPerSm;
  }
  constexpr uint32_t span_log2() const {
    return placement == TablePlacement::kCluster ? kPairLog2 : 0;
  }

  TablePlacement placement = TablePlacement::kDeviceMemory;
  // See TableRef. The window starts a stripe and ends a row.
  uint64_t window_offset = 0;
  uint32_t window_bytes = 0;
  uint32_t peer_bytes = 0;
  uint32_t offset = 0;
  uint32_t size_bytes = 0;  // In this block.
};

template <size_t kTables>
class LaunchPlan {
 public:
  // Throws if a table cannot have the placement that its options ask for.
  LaunchPlan(const std::array<TableNeeds, kTables>& tables, const Room& room)
      : tables_(tables), room_(room) {
    // Small tables come first: a byte of theirs serves more reads.
    std::array<size_t, kTables> order;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(BusyBytes(i), i); });

    for (const size_t i : order) PlaceIfAskedWhole(i);
    claims_ = std::ranges::count_if(order, [&](size_t i) { return HasClaim(i); });
    for (const size_t i : order) {
      claims_ -= HasClaim(i) ? 1 : 0;
      PlaceBusyRows(i);
    }
    for (const size_t i : order) Improve(i);

    uint32_t offset = room.offset;
    for (Spot& spot : spots_) spot.offset = std::exchange(offset, offset + spot.size_bytes);
  }

  const std::array<Spot, kTables>& spots() const { return spots_; }
  // The dynamic shared memory that a block needs.
  uint32_t end() const { return room_.offset + used_bytes_; }

  Reach reach() const {
    const auto has = [&](TablePlacement placement) {
      return std::ranges::count(spots_, placement, &Spot::placement) != 0;
    };
    if (has(kCluster)) return Reach::kCluster;
    if (has(kSplit)) return Reach::kSplit;
    return has(kDeviceMemory) ? Reach::kDirect : Reach::kSm;
  }

  std::array<PlacedTable, kTables> Report() const {
    std::array<PlacedTable, kTables> report;
    std::ranges::transform(
        spots_, tables_, report.begin(), [](const Spot& spot, const auto& table) {
          return PlacedTable{spot.placement,
                             {CeilDiv<uint64_t>(spot.window_offset, table.row_bytes),
                              (spot.window_offset + spot.window_bytes) / table.row_bytes}};
        });
    return report;
  }

 private:
  using enum TablePlacement;

  // Beyond this, the copies take too long to load for what they save.
  static constexpr uint32_t kMaxPerBankBytes = 128 * kKiB;
  // Wider rows use all that L2 fetches for them, and gain nothing from a part on chip.
  static constexpr uint32_t kMaxSplitRowBytes = 16;

  TablePlacement Wish(size_t i) const { return tables_[i].options.placement; }

  // Whether the smaller tables must leave this one a part of the room.
  bool HasClaim(size_t i) const {
    const bool asks_for_part = Wish(i) == kSplit || Wish(i) == kCluster;
    return asks_for_part || (Wish(i) == kAuto && !tables_[i].options.hot.empty());
  }

  RowRange BusyRows(size_t i) const {
    const RowRange hot = tables_[i].options.hot;
    return hot.empty() ? RowRange{0, tables_[i].rows} : hot;
  }
  uint64_t BusyOffset(size_t i) const {
    return BusyRows(i).first * tables_[i].row_bytes / kStripeBytes * kStripeBytes;
  }
  uint64_t BusyBytes(size_t i) const {
    return BusyRows(i).end * tables_[i].row_bytes - BusyOffset(i);
  }

  uint64_t WholeBytes(size_t i, TablePlacement placement) const {
    const TableNeeds& table = tables_[i];
    if (placement == kPerSm) return ShareBytes(table.size_bytes(), 0);
    return table.rows * BankLayout(table.row_bytes, table.row_alignment).stride_bytes();
  }

  bool is_persistent() const { return room_.blocks_per_sm == 1; }

  // What the next table can take if all tables together stay within `limit_bytes`.
  uint32_t Within(uint32_t limit_bytes) const {
    const uint32_t left_bytes = limit_bytes - std::min(limit_bytes, used_bytes_);
    return left_bytes / (1 + claims_) / kStripeBytes * kStripeBytes;
  }
  uint32_t free_bytes() const { return Within(room_.size_bytes); }
  // Leaves L1 enough lines for the reads of L2 that are in flight.
  uint32_t spare_bytes() const { return Within(room_.size_bytes - room_.size_bytes / 7); }
  // Lets an SM run all its blocks at once. If they are many, each is short, and loads at most a
  // vector for each thread.
  uint32_t fair_bytes() const {
    return Within(room_.blocks_per_sm <= 8
                      ? room_.size_bytes / room_.blocks_per_sm
                      : std::min(room_.size_bytes, room_.block_threads * kVectorBytes));
  }

  void Put(size_t i, const Spot& spot) {
    used_bytes_ += spot.size_bytes - spots_[i].size_bytes;
    spots_[i] = spot;
  }

  bool TryWhole(size_t i, TablePlacement placement, uint32_t more_bytes) {
    const uint64_t size_bytes = WholeBytes(i, placement);
    if (size_bytes > spots_[i].size_bytes + more_bytes) return false;
    Put(i, {.placement = placement,
            .window_bytes = static_cast<uint32_t>(tables_[i].size_bytes()),
            .size_bytes = static_cast<uint32_t>(size_bytes)});
    return true;
  }

  // As many of the busy rows as fit.
  bool TryPart(size_t i, TablePlacement placement) {
    const uint32_t span_log2 = placement == kCluster ? kPairLog2 : 0;
    const uint32_t row_bytes = tables_[i].row_bytes;
    const uint64_t offset = BusyOffset(i);
    uint64_t end_row = BusyRows(i).end;
    if (span_log2 != 0 || ShareBytes(BusyBytes(i), 0) > free_bytes()) {
      const uint32_t share_bytes = spare_bytes() != 0 ? spare_bytes() : free_bytes();
      end_row = std::min(end_row, (offset + (share_bytes << span_log2)) / row_bytes);
    }
    if (end_row <= BusyRows(i).first) return false;
    const auto window_bytes = static_cast<uint32_t>(end_row * row_bytes - offset);
    // The peer and L2 are separate roads, whose rates are about 3 to 5. Each gets its part of the
    // reads that leave the SM. Half of the window's first `peer_bytes` are the peer's.
    const uint64_t peer_bytes = 2 * (BusyBytes(i) - window_bytes / 2) * 3 / 8;
    Put(i, {.placement = placement,
            .window_offset = offset,
            .window_bytes = window_bytes,
            .peer_bytes = static_cast<uint32_t>(std::min<uint64_t>(peer_bytes, window_bytes)),
            .size_bytes = static_cast<uint32_t>(ShareBytes(window_bytes, span_log2))});
    return true;
  }

  void PlaceIfAskedWhole(size_t i) {
    if ((Wish(i) == kPerBank || Wish(i) == kPerSm) && !TryWhole(i, Wish(i), free_bytes())) {
      Refuse(i, "needs " + std::to_string(WholeBytes(i, Wish(i))) +
                    " bytes of shared memory, and " + std::to_string(free_bytes()) + " are free");
    }
  }

  void PlaceBusyRows(size_t i) {
    const TableNeeds& table = tables_[i];
    if (Wish(i) == kCluster && !room_.has_clusters) {
      Refuse(i, "needs a cluster, which takes ForEach, and a GPU and code for sm_90 or later");
    }
    if (Wish(i) == kCluster && table.row_bytes > kStripeBytes) {
      Refuse(i, "has rows of " + std::to_string(table.row_bytes) +
                    " bytes, and a cluster takes up to " + std::to_string(kStripeBytes));
    }
    if (Wish(i) == kSplit || Wish(i) == kCluster) {
      if (!TryPart(i, Wish(i)) && table.rows != 0) Refuse(i, "finds no room for any of its rows");
    }
    if (Wish(i) != kAuto) return;

    const bool has_hot_rows = !table.options.hot.empty();
    if (ShareBytes(BusyBytes(i), 0) <= fair_bytes()) {
      has_hot_rows ? TryPart(i, kSplit) : TryWhole(i, kPerSm, fair_bytes());
      return;
    }
    const bool is_narrow = table.row_bytes <= kMaxSplitRowBytes;
    if (!is_persistent() || !(is_narrow || has_hot_rows)) return;
    // A part of under a quarter is not worth the L1 that it takes. Until the table fills one and a
    // half SMs, L1 holds so much of the rest that a peer adds nothing.
    const double shares = static_cast<double>(BusyBytes(i)) / std::max(spare_bytes(), 1U);
    if (room_.has_clusters && is_narrow && shares > 1.5 && shares <= 8) {
      TryPart(i, kCluster);
    } else if (shares <= 4 || has_hot_rows) {
      TryPart(i, kSplit);
    }
  }

  // Spends the room that is left.
  void Improve(size_t i) {
    if (Wish(i) != kAuto || !TryWhole(i, kPerSm, fair_bytes())) return;
    // A table with one word in each bank has no conflicts to begin with, and rows that are aligned
    // to more than a vector would keep theirs.
    if (is_persistent() && tables_[i].size_bytes() > kBanksBytes &&
        tables_[i].row_alignment <= kVectorBytes && WholeBytes(i, kPerBank) <= kMaxPerBankBytes) {
      TryWhole(i, kPerBank, spare_bytes());
    }
  }

  [[noreturn]] static void Refuse(size_t i, const std::string& reason) {
    throw std::invalid_argument("lutd: with the placement that it asks for, table " +
                                std::to_string(i) + " of the launch " + reason);
  }

  std::array<TableNeeds, kTables> tables_;
  Room room_;
  std::array<Spot, kTables> spots_{};
  uint32_t used_bytes_ = 0;
  uint32_t claims_ = 0;  // Of the tables that have yet to be placed.
};

}  // namespace lutd::detail
