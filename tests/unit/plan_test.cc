// The strategy, tiles and blocks that the resident kernel's jobs get.
#include "kernels/resident/plan.h"

#include <gtest/gtest.h>

#include "common/numbers.h"
#include "common/sizes.h"

namespace lutd::resident {
namespace {

class PlanTest : public testing::Test {
 protected:
  static constexpr uint32_t kBlocks = 120;

  PlanTest() { holders_.blocks.Add(0, kBlocks); }

  Work Gather(uint32_t count, Access access) const {
    Work work{.lookup = {}, .table = &table_, .on_device = &table_, .access = access};
    work.lookup.count = count;
    work.lookup.input_type = NumberType::Of(DType::kInt32);
    return work;
  }

  Work Pool(uint32_t bags, uint32_t length, Access access) const {
    Work work = Gather(bags, access);
    work.lookup.operation = Operation::kPool;
    work.lookup.pool = {nullptr, nullptr, length, table_.element, Reduce::kSum, false};
    work.bags = {uint64_t{bags} * length, length};
    return work;
  }

  Work Interp(uint32_t points, InterpMethod method) const {
    Work work = Gather(points, Access::kDevice);
    work.lookup.operation = Operation::kInterp;
    work.lookup.input_type = table_.element;
    work.lookup.interp = {1,     table_.row_bytes, 1, table_.element, method,
                          false, Outside::kRaise,  {}};
    return work;
  }

  Job Plan(const Work& work) const { return PlanJob(work, holders_, kPoller).job; }
  Strategy StrategyOf(const Work& work) const { return Plan(work).lookup.tiling.strategy; }

  TableDescriptor table_{1, nullptr, 192 * kKiB, 4, NumberType::Of(DType::kFloat32), true};
  Holders holders_;
};

TEST_F(PlanTest, GivesASmallGatherToThePollerWithItsInput) {
  const Job job = Plan(Gather(1024, Access::kOverBus));
  EXPECT_EQ(job.lookup.tiling.strategy, Strategy::kStaged);
  EXPECT_EQ(job.lookup.tiling.tiles, 1);
  EXPECT_EQ(job.blocks.CountBelow(kMaxBlocks), 1);
  EXPECT_TRUE(job.blocks.Contains(kPoller));
  EXPECT_EQ(job.early_bytes, 4096);
}

TEST_F(PlanTest, TakesABlockForEachTileRoundRobin) {
  const auto [job, next_block] = PlanJob(Gather(3 * 2048, Access::kOverBus), holders_, kBlocks - 1);
  BlockSet expected;
  expected.Add(kBlocks - 1, 1);
  expected.Add(0, 2);
  EXPECT_EQ(job.blocks, expected);
  EXPECT_EQ(job.early_bytes, 0);
  EXPECT_EQ(next_block % kMaxBlocks, 2);
}

TEST_F(PlanTest, StreamsOnlyLargeLookupsThatNeedNoBus) {
  EXPECT_EQ(StrategyOf(Gather(1 << 19, Access::kDevice)), Strategy::kStaged);
  EXPECT_EQ(StrategyOf(Gather((1 << 19) + 1, Access::kDevice)), Strategy::kStreamed);
  EXPECT_EQ(StrategyOf(Gather(1 << 24, Access::kHost)), Strategy::kStreamed);
  EXPECT_EQ(StrategyOf(Gather(1 << 24, Access::kOverBus)), Strategy::kStaged);
  EXPECT_EQ(StrategyOf(Pool(1000, 16, Access::kDevice)), Strategy::kStaged);
  EXPECT_EQ(StrategyOf(Pool(10'000, 16, Access::kDevice)), Strategy::kStreamed);
  EXPECT_EQ(StrategyOf(Interp(1 << 20, InterpMethod::kLinear)), Strategy::kStreamed);
}

TEST_F(PlanTest, StagesWhatTheStreamedLoopsCannotTake) {
  EXPECT_EQ(StrategyOf(Pool(10'000, 385, Access::kDevice)), Strategy::kStaged);
  EXPECT_EQ(StrategyOf(Interp(1 << 20, InterpMethod::kNearest)), Strategy::kStaged);
  Work extrapolation = Interp(1 << 20, InterpMethod::kLinear);
  extrapolation.lookup.interp.outside = Outside::kExtrapolate;
  EXPECT_EQ(StrategyOf(extrapolation), Strategy::kStaged);
  table_.has_even_grid = false;
  EXPECT_EQ(StrategyOf(Interp(1 << 20, InterpMethod::kLinear)), Strategy::kStaged);
  table_.rows = kGiB;
  EXPECT_EQ(StrategyOf(Gather(1 << 24, Access::kDevice)), Strategy::kStaged);
}

TEST_F(PlanTest, RoutesNarrowGathersOnEveryCopy) {
  holders_.routed_span_log2 = 2;
  const Job job = Plan(Gather(1 << 20, Access::kDevice));
  EXPECT_EQ(job.lookup.tiling.strategy, Strategy::kRouted);
  EXPECT_EQ(job.lookup.tiling.span_log2, 2);
  EXPECT_EQ(job.blocks, holders_.blocks);
  EXPECT_EQ(StrategyOf(Gather(1 << 20, Access::kHost)), Strategy::kStreamed);
  table_.row_bytes = 12;
  EXPECT_EQ(StrategyOf(Gather(1 << 20, Access::kDevice)), Strategy::kStreamed);
}

TEST_F(PlanTest, KeepsLongTurnsAwayFromThePoller) {
  holders_.poller_group = 4;
  EXPECT_EQ(Plan(Gather(1 << 24, Access::kDevice)).blocks.CountBelow(4), 3);
  const Work long_pool = Pool(1000, 1000, Access::kOverBus);
  EXPECT_EQ(Plan(long_pool).blocks.CountBelow(4), 0);

  // Unless no other block holds the table.
  holders_.blocks = {};
  holders_.blocks.Add(0, 4);
  EXPECT_EQ(Plan(long_pool).blocks, holders_.blocks);
}

}  // namespace
}  // namespace lutd::resident
