#include "lutd/detail/launch/launch_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>

namespace lutd::detail {
namespace {

using enum TablePlacement;

constexpr SharedBudget kH100{.offset = 0, .size_bytes = 227 * kKiB, .has_clusters = true};

TableNeeds Words(uint64_t size_bytes, TableOptions options = {}) {
  return {size_bytes / 4, 4, 4, options};
}

TablePlacement Choice(const TableNeeds& table, const SharedBudget& budget = kH100) {
  return LaunchPlan<1>({table}, budget).layouts()[0].placement;
}

TEST(LaunchPlan, FollowsTheTablesSize) {
  EXPECT_EQ(Choice(Words(128)), kPerSm);
  EXPECT_EQ(Choice(Words(132)), kPerBank);
  EXPECT_EQ(Choice(Words(4 * kKiB)), kPerBank);
  EXPECT_EQ(Choice(Words(4 * kKiB + 4)), kPerSm);
  EXPECT_EQ(Choice(Words(227 * kKiB)), kPerSm);
  EXPECT_EQ(Choice(Words(227 * kKiB + 4)), kSplit);
  EXPECT_EQ(Choice(Words(320 * kKiB)), kCluster);
  EXPECT_EQ(Choice(Words(1536 * kKiB)), kCluster);
  EXPECT_EQ(Choice(Words(2 * kMiB)), kDeviceMemory);
  EXPECT_EQ(Choice({10, 64, 64, {}}), kPerSm);
  EXPECT_EQ(Choice({6000, 64, 4, {}}), kDeviceMemory);
}

TEST(LaunchPlan, SplitsWhereThereAreNoClusters) {
  constexpr SharedBudget kA100{.offset = 0, .size_bytes = 163 * kKiB, .has_clusters = false};
  EXPECT_EQ(Choice(Words(384 * kKiB), kA100), kSplit);
  EXPECT_EQ(Choice(Words(768 * kKiB), kA100), kDeviceMemory);
  EXPECT_THROW(Choice(Words(384 * kKiB, {kCluster}), kA100), std::invalid_argument);
}

TEST(LaunchPlan, KeepsHotRowsOrTheWholeTableIfThatFits) {
  const LaunchPlan<1> plan({Words(kGiB, {.hot = {1000, 50'000}})}, kH100);
  EXPECT_EQ(plan.Report()[0], (PlacedTable{kSplit, {992, 50'000}}));
  EXPECT_EQ(Choice(Words(100 * kKiB, {.hot = {5, 10}})), kPerSm);
}

TEST(LaunchPlan, ServesHotRowsBeforeAnotherTablesColdOnes) {
  const LaunchPlan<2> plan(
      {Words(200 * kKiB, {.hot = {0, 100}}), Words(kGiB, {.hot = {0, 25'000}})}, kH100);
  EXPECT_EQ(plan.Report()[0], (PlacedTable{kSplit, {0, 100}}));
  EXPECT_EQ(plan.Report()[1], (PlacedTable{kSplit, {0, 25'000}}));
}

TEST(LaunchPlan, ServesOverridesFirstAndThenSmallTables) {
  const LaunchPlan<3> plan({Words(120 * kKiB), Words(200 * kKiB, {kPerSm}), Words(kKiB)}, kH100);
  EXPECT_EQ(plan.layouts()[0].placement, kDeviceMemory);
  EXPECT_EQ(plan.layouts()[1].placement, kPerSm);
  EXPECT_EQ(plan.layouts()[2].placement, kPerSm);
  EXPECT_EQ(plan.locality(), Locality::kDirect);
}

TEST(LaunchPlan, SharesTheBudgetAmongTablesThatAskForAPart) {
  const TableNeeds split = Words(kMiB, {kSplit});
  const TableNeeds hot = Words(kGiB, {.hot = {0, 60'000}});
  for (const TableNeeds& first : {split, hot, Words(200 * kKiB), Words(400 * kKiB)}) {
    for (const TableNeeds& second : {split, hot, Words(kMiB, {kCluster})}) {
      const LaunchPlan<2> plan({first, second}, kH100);
      EXPECT_GT(plan.layouts()[1].size_bytes, 90 * kKiB);
      if (first.size_bytes() >= kMiB) {
        EXPECT_GT(plan.layouts()[0].size_bytes, 90 * kKiB);
      }
    }
  }
  EXPECT_EQ(LaunchPlan<2>({Words(200 * kKiB, {kPerSm}), split}, kH100).end(), 227 * kKiB);
}

TEST(LaunchPlan, RefusesWhatCannotBeHad) {
  EXPECT_THROW(Choice(Words(8 * kKiB, {kPerBank})), std::invalid_argument);
  EXPECT_THROW(Choice({10, 132, 4, {kCluster}}), std::invalid_argument);
  EXPECT_THROW(Choice({10, 300 * kKiB, 4, {kSplit}}), std::invalid_argument);
  EXPECT_THROW(LaunchPlan<2>({Words(200 * kKiB, {kPerSm}), Words(30 * kKiB, {kPerSm})}, kH100),
               std::invalid_argument);
}

TEST(LaunchPlan, LetsAnSmRunSeveralBlocksOfAnOrdinaryGrid) {
  SharedBudget budget = kH100;
  budget.blocks_per_sm = 1000;
  budget.block_threads = 256;
  EXPECT_EQ(Choice(Words(4 * kKiB), budget), kPerSm);
  EXPECT_EQ(Choice(Words(5 * kKiB), budget), kDeviceMemory);
  EXPECT_EQ(Choice(Words(64 * kKiB, {kPerSm}), budget), kPerSm);
  budget.blocks_per_sm = 2;
  EXPECT_EQ(Choice(Words(64 * kKiB), budget), kPerSm);
}

TEST(LaunchPlan, GivesRandomTablesSpotsThatFitAndDoNotOverlap) {
  std::mt19937_64 random(1);
  const auto below = [&](uint64_t end) { return random() % end; };
  const auto any_scale = [&](uint32_t bits) { return below(uint64_t{2} << below(bits)); };
  for (int round = 0; round < 20'000; ++round) {
    std::array<TableNeeds, 4> tables{};
    for (TableNeeds& table : tables) {
      table = {any_scale(34), static_cast<uint32_t>(any_scale(9) + 1), 1, {}};
      const uint64_t first = below(table.rows + 1);
      if (below(2) == 0) table.options.hot = {first, std::min(table.rows, first + any_scale(18))};
      if (below(4) == 0) table.options.placement = static_cast<TablePlacement>(below(6));
    }
    const SharedBudget budget{static_cast<uint32_t>(below(100)) * kStripeBytes,
                              static_cast<uint32_t>(below(1800)) * kStripeBytes, below(2) == 0,
                              1 + any_scale(4), 256};
    std::optional<LaunchPlan<4>> plan;
    try {
      plan.emplace(tables, budget);
    } catch (const std::invalid_argument&) {
      ASSERT_TRUE(std::ranges::any_of(
          tables, [](const TableNeeds& table) { return table.options.placement != kAuto; }));
      continue;
    }

    uint32_t end = budget.offset;
    for (size_t i = 0; i < tables.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "round " << round << ", table " << i);
      const TableLayout& layout = plan->layouts()[i];
      const TableNeeds& table = tables[i];
      ASSERT_EQ(std::exchange(end, end + layout.size_bytes), layout.offset);
      ASSERT_EQ(layout.offset % kStripeBytes, 0);
      ASSERT_EQ(layout.window_offset % kStripeBytes, 0);
      ASSERT_EQ((layout.window_offset + layout.window_bytes) % table.row_bytes, 0);
      ASSERT_LE(layout.window_offset + layout.window_bytes, table.size_bytes());
      ASSERT_LE(ShareBytes(layout.window_bytes, layout.span_log2()), layout.size_bytes);
      ASSERT_TRUE(!layout.is_whole() || layout.window_bytes == table.size_bytes());
      ASSERT_TRUE(budget.has_clusters || layout.placement != kCluster);
      ASSERT_TRUE(table.options.placement == kAuto || table.rows == 0 ||
                  table.options.placement == layout.placement);
    }
    ASSERT_EQ(end, plan->end());
    ASSERT_LE(end, budget.offset + budget.size_bytes);
  }
}

TEST(BankLayout, GivesTheLanesThatReadTogetherBanksOfTheirOwn) {
  for (uint32_t row_bytes = 1; row_bytes <= 300; ++row_bytes) {
    const BankLayout layout(row_bytes, 1);
    const uint32_t word_bytes = std::max(WordBytes(row_bytes), 4U);
    ASSERT_GE(layout.copy_bytes, row_bytes);
    ASSERT_EQ(layout.stride_bytes() % kBanksBytes, 0);  // So a row's number does not matter.
    std::set<uint32_t> banks;
    for (uint32_t lane = 0; lane < kBanksBytes / word_bytes; ++lane) {
      for (uint32_t byte = 0; byte < word_bytes; byte += 4) {
        banks.insert((lane % layout.copies * layout.copy_bytes + byte) / 4 % 32);
      }
    }
    ASSERT_EQ(banks.size(), 32) << row_bytes << " bytes";
  }
}

}  // namespace
}  // namespace lutd::detail
