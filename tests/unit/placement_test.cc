#include "server/engine/placement.h"

#include <gtest/gtest.h>

#include <vector>

#include "kernels/table_ref.h"
#include "tests/support/random.h"

namespace lutd::test {
namespace {

constexpr uint64_t kRoom = 216 * kKiB;

Chip H100() { return {kRoom, {132, 132, 120, 120, 112}}; }

// Table i has version id i.
std::vector<TableVersion> TablesOf(const std::vector<uint64_t>& sizes) {
  std::vector<TableVersion> tables;
  tables.reserve(sizes.size());
  for (const uint64_t size : sizes) tables.push_back({tables.size(), nullptr, size, 1});
  return tables;
}

Residency Alone(const Chip& chip, uint64_t size) {
  return Place(chip, TablesOf({size})).copies[0].residency;
}

TEST(Placement, TakesTheFewestSmsThatHoldATable) {
  EXPECT_EQ(Alone(H100(), 1), (Residency{Placement::kPerSm, 132, 1}));
  EXPECT_EQ(Alone(H100(), kRoom), (Residency{Placement::kPerSm, 132, 1}));
  EXPECT_EQ(Alone(H100(), kRoom + 1), (Residency{Placement::kCluster, 66, 2}));
  EXPECT_EQ(Alone(H100(), 2 * kRoom + 1), (Residency{Placement::kCluster, 30, 4}));
  EXPECT_EQ(Alone(H100(), 16 * kRoom), (Residency{Placement::kCluster, 7, 16}));
  EXPECT_EQ(Alone(H100(), 16 * kRoom + 1), Residency{});
  EXPECT_EQ(Alone(H100(), 0), Residency{});
}

TEST(Placement, NeverSpreadsWithoutClusters) {
  EXPECT_EQ(Alone({kRoom, {40}}, kRoom), (Residency{Placement::kPerSm, 40, 1}));
  EXPECT_EQ(Alone({kRoom, {40}}, kRoom + 1), Residency{});
}

TEST(Placement, SharesTheChipEvenly) {
  const Plan plan = Place(H100(), TablesOf({kRoom, kRoom, 2 * kRoom}));
  for (const auto& [id, copies] : plan.copies) {
    EXPECT_NEAR(copies.residency.copies * copies.residency.sms_per_copy, 44, 2) << id;
  }
  EXPECT_EQ(plan.copies.size(), 3);
}

TEST(Placement, UsesTheWholeChip) {
  EXPECT_EQ(Place(H100(), TablesOf(std::vector(100, 16 * kMiB / 100))).copies.size(), 100);
  EXPECT_EQ(Place(H100(), TablesOf(std::vector(4096, kKiB))).copies.size(), 4096);
}

TEST(Placement, HasNoClustersForATableThatFindsNoRoom) {
  std::vector sizes(130, kRoom);
  sizes.push_back(16 * kRoom);
  const Plan plan = Place(H100(), TablesOf(sizes));
  EXPECT_EQ(plan.cluster_log2, 0);
  EXPECT_EQ(plan.copies.size(), 130);
}

void ExpectSound(const Plan& plan, uint32_t block) {
  const Shelf& shelf = plan.shelves[block];
  uint64_t end = 0;
  for (const Resident& resident : std::span(shelf.residents).first(shelf.size)) {
    EXPECT_GE(resident.offset, end);
    end = resident.offset + ShareBytes(resident.table_bytes, resident.span_log2);
    EXPECT_LE(resident.span_log2, plan.cluster_log2);
    EXPECT_TRUE(plan.copies.at(resident.version_id).holders.Contains(block));
    for (uint32_t flip = 0; flip < 1U << resident.span_log2; ++flip) {
      const Resident* const in_peer = plan.shelves.at(block ^ flip).Find(resident.version_id);
      EXPECT_TRUE(in_peer != nullptr && *in_peer == resident);
    }
  }
  EXPECT_LE(end, kRoom);
}

TEST(Placement, IsSoundAndStableForRandomCatalogs) {
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Random random(seed);
    std::vector<uint64_t> sizes(1 + random.Size(300));
    const uint64_t largest = 32 * kRoom >> random.Below(12);
    for (uint64_t& size : sizes) size = random.Size(largest);
    std::vector<TableVersion> tables = TablesOf(sizes);
    const Plan plan = Place(H100(), tables);
    for (uint32_t block = 0; block < plan.shelves.size(); ++block) ExpectSound(plan, block);

    // Replace one table by another of its size: only its id changes on the shelves.
    constexpr uint64_t kNewId = 1000;
    const uint64_t old_id = std::exchange(tables[random.Below(tables.size())].id, kNewId);
    Plan after = Place(H100(), tables);
    for (Shelf& shelf : after.shelves) {
      for (Resident& resident : shelf.residents) {
        if (resident.version_id == kNewId) resident.version_id = old_id;
      }
    }
    EXPECT_TRUE(after.shelves == plan.shelves);
  }
}

}  // namespace
}  // namespace lutd::test
