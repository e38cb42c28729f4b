#include "server/engine/placement/placement.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>
#include <utility>

#include "common/sizes.h"
#include "kernels/resident/plan.h"
#include "server/engine/placement/packing.h"

namespace lutd::engine {
namespace {

// The bytes of a table that go on chip if they fit.
struct Window {
  uint64_t offset = 0;
  uint32_t size_bytes = 0;

  bool operator==(const Window&) const = default;
};

// Over these rows, or as many of the first of them as fit.
Window WindowOver(const resident::TableDescriptor& table, RowRange rows, uint64_t capacity_bytes) {
  // A word that starts in the window must end there, whatever its size.
  const uint64_t first =
      rows.first * table.row_bytes / resident::kStripeBytes * resident::kStripeBytes;
  const uint64_t end = std::min(
      RoundUp<uint64_t>(rows.end * table.row_bytes, resident::kStripeBytes), table.size_bytes());
  return {first, static_cast<uint32_t>(std::min(end - first, capacity_bytes))};
}

enum class Sharing : uint8_t { kEven, kByTraffic };

// What is on chip and where, with or without memory set aside for the exchange.
class Arrangement {
 public:
  Arrangement(const backend::Chip& chip, std::span<const Placeable> tables, bool has_exchange,
              Sharing sharing = Sharing::kEven)
      : chip_(&chip), tables_(tables), has_exchange_(has_exchange) {
    windows_.reserve(tables.size());
    for (const Placeable& table : tables) windows_.push_back(FirstChoice(table));
    std::vector<double> weights;
    if (sharing == Sharing::kByTraffic) {
      for (const Placeable& any : tables)
        weights.push_back(1 + any.traffic.lookups / kLeastTraffic);
    }
    do {
      std::vector<uint32_t> sizes(tables.size());
      std::ranges::transform(windows_, sizes.begin(), &Window::size_bytes);
      packing_ = weights.empty() ? PackChip(chip, sizes, block_bytes())
                                 : PackByWeight(chip, sizes, weights, block_bytes());
    } while (FallBackOnHotRows());
  }

  // Whether setting memory aside for the exchange pays. Some table must be routed through it, and
  // no table may lose rows on chip. Only a routed table that fills the largest cluster may lose
  // what the exchange takes, because routing more than makes up for that.
  bool IsBetterThan(const Arrangement& without_exchange) const {
    bool serves = false;
    for (size_t i = 0; i < tables_.size(); ++i) {
      uint64_t due_bytes = without_exchange.BytesOnChip(i);
      if (resident::CanRoute(tables_[i].table.row_bytes)) {
        serves |= BytesOnChip(i) > chip_->table_bytes_per_block;
        due_bytes = std::min(due_bytes, capacity_bytes());
      }
      if (BytesOnChip(i) < due_bytes) return false;
    }
    return serves;
  }

  PlacementPlan ToPlan() const {
    PlacementPlan plan;
    plan.has_exchange = has_exchange_;
    plan.shelves.resize(chip_->blocks[packing_.cluster_log2]);
    std::vector<uint32_t> used_bytes(plan.shelves.size(), kept_bytes());
    std::vector<uint32_t> busy_entries(plan.shelves.size());

    // Wider spans come first. A narrower span lies within one wider span, so every block of a copy
    // then has the same bytes in use before it, and the copy gets one offset.
    std::vector<size_t> order(tables_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](size_t i) { return packing_.items[i].span_log2; });
    for (const size_t i : order) {
      const auto& [span_log2, copies, holders] = packing_.items[i];
      if (copies == 0) continue;
      const resident::TableDescriptor& table = tables_[i].table;
      const Window& window = windows_[i];
      for (uint32_t block = 0; block < plan.shelves.size(); ++block) {
        if (!holders.Contains(block)) continue;
        resident::Shelf& shelf = plan.shelves[block];
        shelf.entries[shelf.size++] = {table.id, table.master + window.offset, window.size_bytes,
                                       used_bytes[block], span_log2};
        // A block searches its shelf from the front, which a small lookup notices.
        if (!tables_[i].traffic.is_idle()) {
          std::swap(shelf.entries[shelf.size - 1], shelf.entries[busy_entries[block]++]);
        }
        used_bytes[block] += resident::ShareBytes(window.size_bytes, span_log2);
      }
      plan.copies.emplace(table.id, PlacementPlan::Copies{holders, Describe(i)});
    }

    const auto space =
        std::ranges::lower_bound(chip_->smaller_capacities, std::ranges::max(used_bytes));
    plan.shape = {packing_.cluster_log2,
                  space == chip_->smaller_capacities.end() ? chip_->table_bytes_per_block : *space};
    return plan;
  }

 private:
  uint32_t kept_bytes() const { return has_exchange_ ? resident::kExchangeExtraBytes : 0; }
  uint32_t block_bytes() const { return chip_->table_bytes_per_block - kept_bytes(); }
  uint64_t capacity_bytes() const { return uint64_t{block_bytes()} << (chip_->blocks.size() - 1); }

  uint32_t BytesOnChip(size_t i) const {
    return packing_.items[i].count == 0 ? 0 : windows_[i].size_bytes;
  }

  // A table too large for the chip keeps its hot rows there. Without any, it keeps its first rows
  // if they are most of it, are narrow, and can be routed or lie in one SM. Otherwise it is faster
  // with all the SMs and their L1. An index never spans SMs, since a find is not routed.
  Window FirstChoice(const Placeable& placeable) const {
    const auto& [table, hot, traffic, prefers_cache] = placeable;
    const uint64_t size_bytes = table.size_bytes();
    if (table.keys != 0 && size_bytes > block_bytes()) {
      return {0, resident::IndexWindowBytes(table.keys, block_bytes())};
    }
    if (size_bytes > capacity_bytes()) {
      if (!hot.empty()) return WindowOver(table, hot, capacity_bytes());
      const bool is_quick =
          resident::CanRoute(table.row_bytes) && (has_exchange_ || chip_->blocks.size() == 1);
      if (!is_quick || !resident::IsWorthAPart(size_bytes, capacity_bytes())) return {};
    }
    return WindowOver(table, {0, table.rows}, capacity_bytes());
  }

  // For the tables that did not fit. Returns whether that changes any window.
  bool FallBackOnHotRows() {
    bool changed = false;
    for (size_t i = 0; i < tables_.size(); ++i) {
      if (BytesOnChip(i) != 0 || tables_[i].hot.empty()) continue;
      const Window hot = WindowOver(tables_[i].table, tables_[i].hot, capacity_bytes());
      changed |= std::exchange(windows_[i], hot) != hot;
    }
    return changed;
  }

  Residency Describe(size_t i) const {
    const resident::TableDescriptor& table = tables_[i].table;
    const Packing::Copies& copies = packing_.items[i];
    const auto first = CeilDiv<uint64_t>(windows_[i].offset, table.row_bytes);
    const uint64_t end = (windows_[i].offset + windows_[i].size_bytes) / table.row_bytes;
    Placement placement = copies.span_log2 == 0 ? Placement::kPerSm : Placement::kCluster;
    if (end - first != table.rows) placement = Placement::kSplit;
    return {placement, copies.count, 1U << copies.span_log2, {first, std::max(first, end)}};
  }

  const backend::Chip* chip_;
  std::span<const Placeable> tables_;
  bool has_exchange_;
  std::vector<Window> windows_;  // These two have an element for each table.
  Packing packing_;
};

// As if all tables were equally busy.
PlacementPlan PlaceEvenly(const backend::Chip& chip, std::span<const Placeable> tables) {
  const Arrangement plain(chip, tables, /*has_exchange=*/false);
  const auto may_route = [&](const Placeable& placeable) {
    const resident::TableDescriptor& table = placeable.table;
    return resident::CanRoute(table.row_bytes) && table.keys == 0 &&
           table.size_bytes() > chip.table_bytes_per_block;
  };
  if (chip.blocks.size() > 1 && chip.table_bytes_per_block > resident::kExchangeExtraBytes &&
      std::ranges::any_of(tables, may_route)) {
    const Arrangement routed(chip, tables, /*has_exchange=*/true);
    if (routed.IsBetterThan(plain)) return routed.ToPlan();
  }
  return plain.ToPlan();
}

// What all blocks of a plan have in common.
struct Layout {
  backend::LaunchShape shape;
  bool has_exchange;
};

Layout LayoutFor(const backend::Chip& chip, std::span<const Placeable> tables) {
  const PlacementPlan plan = PlaceEvenly(chip, tables);
  return {plan.shape, plan.has_exchange};
}

// The busy tables that a launch should suit.
std::vector<Placeable> Busiest(std::span<const Placeable> tables, double Traffic::* kind) {
  const auto rate = [kind](const Placeable& table) { return table.traffic.*kind; };
  const double least = rate(std::ranges::max(tables, {}, rate)) / 10;
  std::vector<Placeable> busiest;
  std::ranges::copy_if(tables, std::back_inserter(busiest),
                       [&](const Placeable& table) { return rate(table) >= least; });
  return busiest;
}

}  // namespace

Traffic TotalOf(std::span<const Placeable> tables) {
  Traffic total;
  for (const Placeable& table : tables) {
    total.lookups += table.traffic.lookups;
    total.streamed += table.traffic.streamed;
  }
  return total;
}

PlacementPlan Place(const backend::Chip& chip, std::span<const Placeable> tables) {
  const Traffic total = TotalOf(tables);
  if (total.is_idle()) return PlaceEvenly(chip, tables);

  std::vector<Placeable> busiest =
      Busiest(tables, total.is_mostly_streamed() ? &Traffic::streamed : &Traffic::lookups);
  if (total.is_mostly_streamed() && busiest.size() == 1 && busiest.front().prefers_cache) {
    busiest.clear();
  }
  auto [shape, has_exchange] = LayoutFor(chip, busiest);
  if (!total.is_mostly_streamed()) {
    // Other lookups gain too little from the shape to launch the kernel again for a smaller one.
    const Layout even = LayoutFor(chip, tables);
    shape = {std::max(shape.cluster_log2, even.shape.cluster_log2),
             std::max(shape.table_bytes_per_block, even.shape.table_bytes_per_block)};
    has_exchange |= even.has_exchange;
  }
  backend::Chip launched{shape.table_bytes_per_block, chip.blocks};
  launched.blocks.resize(shape.cluster_log2 + 1);
  return Arrangement(launched, tables, has_exchange, Sharing::kByTraffic).ToPlan();
}

// The rates are an H100's, in lookups a nanosecond for each SM, with rows of 4 bytes. Reads of L2
// are twice as fast with all of L1 as with none.
double TimeOf(const Traffic& traffic, const backend::Chip& chip, const backend::LaunchShape& shape,
              const Residency& residency) {
  constexpr double kOnChip = 2.7;
  constexpr double kInL2 = 0.5;
  const double l1_gain =
      2 - static_cast<double>(shape.table_bytes_per_block) / chip.table_bytes_per_block;
  const uint32_t holders = residency.copies * residency.sms_per_copy;
  const uint32_t others = chip.blocks[shape.cluster_log2] - holders;
  // The other lookups are mostly small. They run on holders alone, so the first copy counts most.
  const double other_rate = (holders * kOnChip + others * kInL2) / (holders == 0 ? 4 : 1);
  return traffic.streamed / (holders * kOnChip + others * kInL2 * l1_gain) +
         (traffic.lookups - traffic.streamed) / other_rate;
}

}  // namespace lutd::engine
