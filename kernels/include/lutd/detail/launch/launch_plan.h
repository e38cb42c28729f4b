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

// The shared memory that a block has for tables.
struct SharedBudget {
  uint32_t offset;  // In dynamic shared memory.
  uint32_t size_bytes;
  bool has_clusters;
  uint64_t blocks_per_sm = 1;  // In the whole grid. Each of them loads the tables.
  uint32_t block_threads = 0;  // Matters only if there are many.
};

// How far the reads of a launch have to go. Loading a ref sets this to a compile-time constant, so
// that a read has the code for one case alone. Each case covers those before it.
enum class Locality : uint8_t {
  kNotLoaded,
  kSm,       // Each table is whole in this SM.
  kDirect,   // Or wholly in device memory.
  kSplit,    // Or partly in each.
  kCluster,  // Or also in the other SM of a pair.
};

// A table's place in a block's shared memory.
struct TableLayout {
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
  LaunchPlan(const std::array<TableNeeds, kTables>& tables, const SharedBudget& budget)
      : tables_(tables), budget_(budget) {
    // Small tables come first: a byte of theirs serves more reads.
    std::array<size_t, kTables> order;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(HotBytes(i), i); });

    for (const size_t i : order) PlaceIfAskedWhole(i);
    parts_owed_ = std::ranges::count_if(order, [&](size_t i) { return NeedsAPart(i); });
    for (const size_t i : order) {
      parts_owed_ -= NeedsAPart(i) ? 1 : 0;
      PlaceHotRows(i);
    }
    for (const size_t i : order) Improve(i);

    uint32_t offset = budget.offset;
    for (TableLayout& layout : layouts_)
      layout.offset = std::exchange(offset, offset + layout.size_bytes);
  }

  const std::array<TableLayout, kTables>& layouts() const { return layouts_; }
  // The dynamic shared memory that a block needs.
  uint32_t end() const { return budget_.offset + used_bytes_; }

  Locality locality() const {
    const auto has = [&](TablePlacement placement) {
      return std::ranges::count(layouts_, placement, &TableLayout::placement) != 0;
    };
    if (has(kCluster)) return Locality::kCluster;
    if (has(kSplit)) return Locality::kSplit;
    return has(kDeviceMemory) ? Locality::kDirect : Locality::kSm;
  }

  std::array<PlacedTable, kTables> Report() const {
    std::array<PlacedTable, kTables> report;
    std::ranges::transform(
        layouts_, tables_, report.begin(), [](const TableLayout& layout, const auto& table) {
          return PlacedTable{layout.placement,
                             {CeilDiv<uint64_t>(layout.window_offset, table.row_bytes),
                              (layout.window_offset + layout.window_bytes) / table.row_bytes}};
        });
    return report;
  }

 private:
  using enum TablePlacement;

  // Beyond this, the copies take too long to load for what they save.
  static constexpr uint32_t kMaxPerBankBytes = 128 * kKiB;
  // Wider rows use all that L2 fetches for them, and gain nothing from a part on chip.
  static constexpr uint32_t kMaxSplitRowBytes = 16;

  TablePlacement Requested(size_t i) const { return tables_[i].options.placement; }

  // Whether the smaller tables must leave this one a part of the budget.
  bool NeedsAPart(size_t i) const {
    const bool asks_for_part = Requested(i) == kSplit || Requested(i) == kCluster;
    return asks_for_part || (Requested(i) == kAuto && !tables_[i].options.hot.empty());
  }

  // All rows, if the options name none.
  RowRange HotRows(size_t i) const {
    const RowRange hot = tables_[i].options.hot;
    return hot.empty() ? RowRange{0, tables_[i].rows} : hot;
  }
  uint64_t HotOffset(size_t i) const {
    return HotRows(i).first * tables_[i].row_bytes / kStripeBytes * kStripeBytes;
  }
  uint64_t HotBytes(size_t i) const { return HotRows(i).end * tables_[i].row_bytes - HotOffset(i); }

  uint64_t WholeBytes(size_t i, TablePlacement placement) const {
    const TableNeeds& table = tables_[i];
    if (placement == kPerSm) return ShareBytes(table.size_bytes(), 0);
    return table.rows * BankLayout(table.row_bytes, table.row_alignment).stride_bytes();
  }

  bool is_persistent() const { return budget_.blocks_per_sm == 1; }

  // What the next table can take if all tables together stay within `limit_bytes`.
  uint32_t Within(uint32_t limit_bytes) const {
    const uint32_t left_bytes = limit_bytes - std::min(limit_bytes, used_bytes_);
    return left_bytes / (1 + parts_owed_) / kStripeBytes * kStripeBytes;
  }
  uint32_t free_bytes() const { return Within(budget_.size_bytes); }
  // Less than all that is free, so that L1 keeps enough lines for the reads of L2 in flight.
  uint32_t spare_bytes() const { return Within(budget_.size_bytes - budget_.size_bytes / 7); }
  // Little enough for an SM to run all its blocks at once. If they are many, each is short-lived,
  // and should load at most one vector for each thread.
  uint32_t fair_bytes() const {
    return Within(budget_.blocks_per_sm <= 8
                      ? budget_.size_bytes / budget_.blocks_per_sm
                      : std::min(budget_.size_bytes, budget_.block_threads * kVectorBytes));
  }

  void Put(size_t i, const TableLayout& layout) {
    used_bytes_ += layout.size_bytes - layouts_[i].size_bytes;
    layouts_[i] = layout;
  }

  bool TryWhole(size_t i, TablePlacement placement, uint32_t more_bytes) {
    const uint64_t size_bytes = WholeBytes(i, placement);
    if (size_bytes > layouts_[i].size_bytes + more_bytes) return false;
    Put(i, {.placement = placement,
            .window_bytes = static_cast<uint32_t>(tables_[i].size_bytes()),
            .size_bytes = static_cast<uint32_t>(size_bytes)});
    return true;
  }

  // As many of the hot rows as fit.
  bool TryPart(size_t i, TablePlacement placement) {
    const uint32_t span_log2 = placement == kCluster ? kPairLog2 : 0;
    const uint32_t row_bytes = tables_[i].row_bytes;
    const uint64_t offset = HotOffset(i);
    uint64_t end_row = HotRows(i).end;
    if (span_log2 != 0 || ShareBytes(HotBytes(i), 0) > free_bytes()) {
      const uint32_t share_bytes = spare_bytes() != 0 ? spare_bytes() : free_bytes();
      end_row = std::min(end_row, (offset + (share_bytes << span_log2)) / row_bytes);
    }
    if (end_row <= HotRows(i).first) return false;
    const auto window_bytes = static_cast<uint32_t>(end_row * row_bytes - offset);
    // Reads of the peer and of L2 run side by side, at rates of about 3 to 5. Each gets its part of
    // the reads that leave the SM. Half of the window's first `peer_bytes` are the peer's.
    const uint64_t peer_bytes = 2 * (HotBytes(i) - window_bytes / 2) * 3 / 8;
    Put(i, {.placement = placement,
            .window_offset = offset,
            .window_bytes = window_bytes,
            .peer_bytes = static_cast<uint32_t>(std::min<uint64_t>(peer_bytes, window_bytes)),
            .size_bytes = static_cast<uint32_t>(ShareBytes(window_bytes, span_log2))});
    return true;
  }

  void PlaceIfAskedWhole(size_t i) {
    if ((Requested(i) == kPerBank || Requested(i) == kPerSm) &&
        !TryWhole(i, Requested(i), free_bytes())) {
      Refuse(i, "needs " + std::to_string(WholeBytes(i, Requested(i))) +
                    " bytes of shared memory, and " + std::to_string(free_bytes()) + " are free");
    }
  }

  void PlaceHotRows(size_t i) {
    const TableNeeds& table = tables_[i];
    if (Requested(i) == kCluster && !budget_.has_clusters) {
      Refuse(i, "needs a cluster, which takes ForEach, and a GPU and code for sm_90 or later");
    }
    if (Requested(i) == kCluster && table.row_bytes > kStripeBytes) {
      Refuse(i, "has rows of " + std::to_string(table.row_bytes) +
                    " bytes, and a cluster takes up to " + std::to_string(kStripeBytes));
    }
    if (Requested(i) == kSplit || Requested(i) == kCluster) {
      if (!TryPart(i, Requested(i)) && table.rows != 0)
        Refuse(i, "finds no room for any of its rows");
    }
    if (Requested(i) != kAuto) return;

    const bool has_hot_rows = !table.options.hot.empty();
    if (ShareBytes(HotBytes(i), 0) <= fair_bytes()) {
      has_hot_rows ? TryPart(i, kSplit) : TryWhole(i, kPerSm, fair_bytes());
      return;
    }
    const bool is_narrow = table.row_bytes <= kMaxSplitRowBytes;
    if (!is_persistent() || !(is_narrow || has_hot_rows)) return;
    // A part of under a quarter is not worth the L1 that it takes. Until the table fills one and a
    // half SMs, L1 holds so much of the rest that a peer adds nothing.
    const double shares = static_cast<double>(HotBytes(i)) / std::max(spare_bytes(), 1U);
    if (budget_.has_clusters && is_narrow && shares > 1.5 && shares <= 8) {
      TryPart(i, kCluster);
    } else if (shares <= 4 || has_hot_rows) {
      TryPart(i, kSplit);
    }
  }

  // Spends the shared memory that is left on a faster placement.
  void Improve(size_t i) {
    if (Requested(i) != kAuto || !TryWhole(i, kPerSm, fair_bytes())) return;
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
  SharedBudget budget_;
  std::array<TableLayout, kTables> layouts_{};
  uint32_t used_bytes_ = 0;
  uint32_t parts_owed_ = 0;  // How many tables that are still to be placed need a part.
};

}  // namespace lutd::detail
