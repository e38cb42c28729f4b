#include "server/engine/placement/placement.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "common/sizes.h"
#include "kernels/resident/plan.h"
#include "tests/support/random.h"

namespace lutd::engine {
namespace {

constexpr uint64_t kCapacity = 221'440;

backend::Chip H100() { return {kCapacity, {132, 132, 120, 120, 112}, {20 * kKiB, 150 * kKiB}}; }

// Table i has version id i. Each is one row, unless rows have a size.
std::vector<Placeable> TablesOf(const std::vector<uint64_t>& sizes, uint32_t row_bytes = 0) {
  static const std::vector<std::byte> master(64 * kMiB);
  std::vector<Placeable> tables;
  tables.reserve(sizes.size());
  for (const uint64_t size : sizes) {
    const auto row = static_cast<uint32_t>(row_bytes == 0 ? std::max(size, 1UL) : row_bytes);
    tables.push_back({{tables.size(), master.data(), size / row, row}});
  }
  return tables;
}

Residency Alone(const backend::Chip& chip, uint64_t size, uint32_t row_bytes = 0,
                RowRange hot = {}) {
  return Place(chip, std::array{Placeable{TablesOf({size}, row_bytes)[0].table, hot}})
      .copies[0]
      .residency;
}

TEST(Placement, TakesTheFewestSmsThatHoldATable) {
  EXPECT_EQ(Alone(H100(), 1), (Residency{Placement::kPerSm, 132, 1, {0, 1}}));
  EXPECT_EQ(Alone(H100(), kCapacity), (Residency{Placement::kPerSm, 132, 1, {0, 1}}));
  EXPECT_EQ(Alone(H100(), kCapacity + 1), (Residency{Placement::kCluster, 66, 2, {0, 1}}));
  EXPECT_EQ(Alone(H100(), 2 * kCapacity + 1), (Residency{Placement::kCluster, 30, 4, {0, 1}}));
  EXPECT_EQ(Alone(H100(), 16 * kCapacity), (Residency{Placement::kCluster, 7, 16, {0, 1}}));
  EXPECT_EQ(Alone(H100(), 16 * kCapacity + 1), Residency{});
  EXPECT_EQ(Alone(H100(), 0), Residency{});
}

TEST(Placement, NeverSpreadsWithoutClusters) {
  EXPECT_EQ(Alone({kCapacity, {40}}, kCapacity), (Residency{Placement::kPerSm, 40, 1, {0, 1}}));
  EXPECT_EQ(Alone({kCapacity, {40}}, kCapacity + 1), Residency{});
}

TEST(Placement, SharesTheChipEvenly) {
  const PlacementPlan plan = Place(H100(), TablesOf({kCapacity, kCapacity, 2 * kCapacity}));
  for (const auto& [id, copies] : plan.copies) {
    EXPECT_NEAR(copies.residency.copies * copies.residency.sms_per_copy, 44, 2) << id;
  }
  EXPECT_EQ(plan.copies.size(), 3);
}

TEST(Placement, UsesTheWholeChip) {
  EXPECT_EQ(Place(H100(), TablesOf(std::vector(100, 16 * kMiB / 100))).copies.size(), 100);
  EXPECT_EQ(Place(H100(), TablesOf(std::vector(4096, kKiB))).copies.size(), 4096);
}

// No table is over 1.5 MiB. Larger ones may each need a cluster of 16, and there are only seven.
TEST(Placement, HoldsAny100TablesOf16MiB) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    test::Random random(seed);
    // From all alike, through two kinds, to a few large among many small.
    std::vector<uint64_t> sizes(100);
    const uint64_t large = 1 + random.Below(100);
    for (uint64_t i = 0; i < sizes.size(); ++i) {
      const uint64_t by_kind = i < large ? 100'000 : 0;
      sizes[i] = 1000 + (seed % 2 == 0 ? random.Size(1000UL << seed % 9) : by_kind);
    }
    const uint64_t total = std::accumulate(sizes.begin(), sizes.end(), 0UL);
    for (uint64_t& size : sizes) size = std::clamp(size * 16 * kMiB / total, 12UL, 1536 * kKiB);
    const PlacementPlan plan = Place(H100(), TablesOf(sizes, random.Pick(std::array{4, 12})));
    EXPECT_EQ(plan.copies.size(), 100) << "seed " << seed;
    for (const auto& [id, copies] : plan.copies) {
      EXPECT_NE(copies.residency.placement, Placement::kSplit) << "seed " << seed;
    }
  }
}

TEST(Placement, ReservesAnExchangeForNarrowRows) {
  constexpr uint64_t kShare = kCapacity - resident::kExchangeExtraBytes;
  EXPECT_EQ(Alone(H100(), kCapacity, 4).sms_per_copy, 1);
  EXPECT_EQ(Alone(H100(), 2 * kShare, 4).sms_per_copy, 2);
  EXPECT_EQ(Alone(H100(), 2 * kShare + 4, 4).sms_per_copy, 4);
  EXPECT_EQ(Alone(H100(), 2 * kCapacity, 32).sms_per_copy, 2);
}

TEST(Placement, ReservesNoExchangeAtAnotherTablesCost) {
  std::vector<Placeable> tables = TablesOf({3'400'000, 300'000}, 4);
  tables[0].table = {0, tables[0].table.master, 3'400'000 / 64, 64};
  const PlacementPlan plan = Place(H100(), tables);
  EXPECT_FALSE(plan.has_exchange);
  for (const uint64_t id : {0, 1}) {
    EXPECT_EQ(plan.copies.at(id).residency.placement, Placement::kCluster);
  }
}

TEST(Placement, ReservesNoExchangeForATableThatIsNotOnChip) {
  const PlacementPlan plan = Place(H100(), TablesOf({5'000'000, 210'000}, 4));
  EXPECT_FALSE(plan.has_exchange || plan.copies.contains(0));
  EXPECT_EQ(plan.copies.at(1).residency, (Residency{Placement::kPerSm, 132, 1, {0, 52'500}}));
}

TEST(Placement, KeepsTheHotRowsOfATableThatIsLeftOver) {
  std::vector<Placeable> tables = TablesOf(std::vector(9, 3'200'000UL), 64);
  for (Placeable& table : tables) table.hot = {0, 100};
  const PlacementPlan plan = Place(H100(), tables);
  for (uint64_t id = 0; id < tables.size(); ++id) {
    EXPECT_EQ(plan.copies.at(id).residency.rows, (RowRange{0, id < 7 ? 50'000U : 100U}));
  }
}

TEST(Placement, KeepsTheHotRowsOfATableTooLarge) {
  EXPECT_EQ(Alone(H100(), 24 * kMiB, 4, {3200, 6400}),
            (Residency{Placement::kSplit, 132, 1, {3200, 6400}}));
  // Whole stripes, so perhaps a few more rows.
  EXPECT_EQ(Alone(H100(), 24 * kMiB, 12, {100, 101}).rows, (RowRange{96, 106}));
  EXPECT_EQ(Alone(H100(), 24 * kMiB, 1024, {10, 10'000}),
            (Residency{Placement::kSplit, 7, 16, {10, 10 + 16 * kCapacity / 1024}}));
  EXPECT_EQ(Alone(H100(), kMiB, 4, {5, 6}).rows, (RowRange{0, kMiB / 4}));
}

TEST(Placement, KeepsTheStartOfANarrowTableThatNearlyFits) {
  EXPECT_EQ(Alone({kCapacity, {40}}, kCapacity + 4, 4),
            (Residency{Placement::kSplit, 40, 1, {0, kCapacity / 4}}));
  EXPECT_EQ(Alone({kCapacity, {40}}, 2 * kCapacity, 4), Residency{});
  EXPECT_EQ(Alone({kCapacity, {40}}, kCapacity + 64, 64), Residency{});
}

TEST(Placement, LeavesUnusedSharedMemoryToL1) {
  const auto capacity = [](uint64_t size) {
    return Place(H100(), TablesOf({size})).shape.table_bytes_per_block;
  };
  EXPECT_EQ(capacity(20 * kKiB), 20 * kKiB);
  EXPECT_EQ(capacity(20 * kKiB + 1), 150 * kKiB);
  EXPECT_EQ(capacity(151 * kKiB), kCapacity);
  EXPECT_EQ(capacity(50 * kMiB), 20 * kKiB);
}

TEST(Placement, HasNoClustersForATableThatIsLeftOver) {
  std::vector sizes(130, kCapacity);
  sizes.push_back(16 * kCapacity);
  const PlacementPlan plan = Place(H100(), TablesOf(sizes));
  EXPECT_EQ(plan.shape.cluster_log2, 0);
  EXPECT_EQ(plan.copies.size(), 130);
}

uint32_t SmsOf(const PlacementPlan& plan, uint64_t id) {
  if (!plan.copies.contains(id)) return 0;
  const Residency& residency = plan.copies.at(id).residency;
  return residency.copies * residency.sms_per_copy;
}

TEST(Placement, DealsOutSmsByTraffic) {
  for (const uint64_t size : {192 * kKiB, 768 * kKiB}) {
    std::vector<Placeable> tables = TablesOf(std::vector(100, size), 4);
    tables[99].traffic = {3e9, 3e9};
    PlacementPlan plan = Place(H100(), tables);
    EXPECT_EQ(SmsOf(plan, 99), plan.shelves.size());
    tables[50].traffic = {1e9, 1e9};
    plan = Place(H100(), tables);
    EXPECT_NEAR(SmsOf(plan, 50), static_cast<double>(plan.shelves.size()) / 4, 4);
    EXPECT_EQ(SmsOf(plan, 50) + SmsOf(plan, 99), plan.shelves.size());
  }
}

TEST(Placement, TakesLittleFromIdleTablesForLittleTraffic) {
  std::vector<Placeable> tables = TablesOf(std::vector(200, kCapacity));
  tables[199].traffic = {10 * kLeastTraffic};
  const PlacementPlan plan = Place(H100(), tables);
  EXPECT_NEAR(SmsOf(plan, 199), 11, 1);
  EXPECT_TRUE(plan.copies.at(199).holders.Contains(resident::kPoller));
}

TEST(Placement, LeavesAllOfL1ToALoneStreamedTableThatPrefersIt) {
  std::vector<Placeable> tables = TablesOf({3 * kCapacity, kCapacity}, 256);
  tables[0].prefers_cache = true;
  const auto is_on_chip = [&] { return Place(H100(), tables).copies.contains(0); };
  EXPECT_TRUE(is_on_chip());
  tables[0].traffic = {1e9, 0};
  EXPECT_TRUE(is_on_chip());
  tables[0].traffic = {1e9, 1e9};
  EXPECT_EQ(Place(H100(), tables).shape, (backend::LaunchShape{0, 20 * kKiB}));
  tables[1].traffic = {1e9, 1e9};
  EXPECT_TRUE(is_on_chip());
}

TEST(Placement, KeepsAnIndexOrElseItsPilotsInOneSm) {
  const auto residency_of = [](uint32_t keys) {
    const Placeable index{resident::DescribeIndex(keys, TablesOf({1})[0].table.master)};
    return Place(H100(), {&index, 1}).copies[0].residency;
  };
  EXPECT_EQ(residency_of(16'000).placement, Placement::kPerSm);
  const Residency part = residency_of(256'000);
  EXPECT_EQ(part.copies, 132);
  EXPECT_GE(part.rows.end * sizeof(resident::Slot), resident::KeyIndex::For(256'000).slots_offset);
  EXPECT_EQ(residency_of(1'000'000), Residency{});
}

TEST(Placement, ShapesTheLaunchOnlyForStreamedTraffic) {
  std::vector<Placeable> tables = TablesOf({24 * kMiB, 3 * kMiB, kKiB}, 4);
  tables[0].traffic = {1e9, 0};
  EXPECT_EQ(Place(H100(), tables).shape, (backend::LaunchShape{4, kCapacity}));
  tables[0].traffic = {1e9, 1e9};
  const PlacementPlan plan = Place(H100(), tables);
  EXPECT_EQ(plan.shape, (backend::LaunchShape{0, 20 * kKiB}));
  EXPECT_EQ(SmsOf(plan, 2), 132);
}

TEST(Placement, PutsBusyTablesFirstOnTheirShelves) {
  std::vector<Placeable> tables = TablesOf(std::vector(20, kKiB));
  tables[13].traffic = {1e9};
  EXPECT_EQ(Place(H100(), tables).shelves[resident::kPoller].entries[0].version_id, 13);
}

void ExpectSound(const PlacementPlan& plan, uint32_t block) {
  resident::Shelf shelf = plan.shelves[block];
  std::ranges::sort(std::span(shelf.entries).first(shelf.size), {},
                    [](const resident::ShelfEntry& entry) -> uint32_t { return entry.offset; });
  uint64_t end = plan.has_exchange ? resident::kExchangeExtraBytes : 0;
  for (const resident::ShelfEntry& entry : std::span(shelf.entries).first(shelf.size)) {
    EXPECT_GE(entry.offset, end);
    end = entry.offset + resident::ShareBytes(entry.window_bytes, entry.span_log2);
    EXPECT_LE(entry.span_log2, plan.shape.cluster_log2);
    EXPECT_TRUE(plan.copies.at(entry.version_id).holders.Contains(block));
    for (uint32_t flip = 0; flip < 1U << entry.span_log2; ++flip) {
      const resident::ShelfEntry* const in_peer =
          plan.shelves.at(block ^ flip).Find(entry.version_id);
      EXPECT_TRUE(in_peer != nullptr && *in_peer == entry);
    }
  }
  EXPECT_LE(end, plan.shape.table_bytes_per_block);
}

TEST(Placement, IsSoundAndStableForRandomCatalogs) {
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    test::Random random(seed);
    std::vector<uint64_t> sizes(1 + random.Size(300));
    const uint64_t largest = 32 * kCapacity >> random.Below(12);
    for (uint64_t& size : sizes) size = random.Size(largest);
    std::vector<Placeable> tables = TablesOf(sizes, random.Pick(std::array{0, 3, 4}));
    for (auto& [table, hot, traffic, prefers_cache] : tables) {
      hot = {random.Below(table.rows), table.rows};
      const double rate = random.OneIn(8) ? static_cast<double>(random.Size(1UL << 36)) : 0;
      if (seed % 3 != 0) traffic = {rate, seed % 3 == 1 ? rate : 0};
    }
    const PlacementPlan plan = Place(H100(), tables);
    for (uint32_t block = 0; block < plan.shelves.size(); ++block) ExpectSound(plan, block);

    // Replace one table by another of its size: only its id changes on the shelves.
    constexpr uint64_t kNewId = 1000;
    const uint64_t old_id = std::exchange(tables[random.Below(tables.size())].table.id, kNewId);
    PlacementPlan after = Place(H100(), tables);
    for (resident::Shelf& shelf : after.shelves) {
      for (resident::ShelfEntry& entry : shelf.entries) {
        if (entry.version_id == kNewId) entry.version_id = old_id;
      }
    }
    EXPECT_TRUE(after.shelves == plan.shelves);
  }
}

}  // namespace
}  // namespace lutd::engine
