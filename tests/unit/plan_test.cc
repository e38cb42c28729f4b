// The strategy, tiles and blocks that the resident kernel's jobs get.
#include "kernels/resident/plan.h"

#include <gtest/gtest.h>

#include "common/numbers.h"
#include "common/sizes.h"
#include "kernels/resolve/resolve.h"

namespace lutd::resident {
namespace {

class PlanTest : public testing::Test {
 protected:
  static constexpr uint32_t kBlocks = 120;

  PlanTest() { holders_.blocks.Add(0, kBlocks); }

  Work Gather(uint32_t count, Access access) const {
    Work work{.lookup = {}, .table = &table_, .on_device = &table_, .access = access};
    work.lookup.count = count;
    work.lookup.gather = {GatherMode::kRaise};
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

  Job Plan(const Work& work) const { return PlanJob(work, holders_, {}, IsShort(work)).job; }

  // Checks that the jobs cover each tile once, and that no turn or job is too long.
  uint32_t CountJobs(const Work& work) const {
    uint32_t jobs = 0;
    uint32_t tiles = 0;
    for (JobPlan plan{}; !plan.is_last; ++jobs) {
      plan = PlanJob(work, holders_, plan.next, IsShort(work));
      const Tiling& tiling = plan.job.lookup.tiling;
      const Nanoseconds tile = TimeOf(work, tiling.strategy, tiling.tile_size);
      EXPECT_LE(tile * std::max(+tiling.longest_run, 1), kMaxTurnTime);
      EXPECT_LE(tile * tiling.tiles / plan.job.block_count, kMaxJobTime * 1.1);
      EXPECT_EQ(plan.job.first_tile, tiles);
      tiles += tiling.tiles;
    }
    EXPECT_EQ(tiles, CutIntoTurns(work, StrategyOf(work), 0).tiles);
    return jobs;
  }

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

TEST_F(PlanTest, ReturnsOnlyATinyResultForTheHostInAParcel) {
  const auto words = [&](uint32_t count, bool is_output_in_host) {
    Work work = Gather(count, Access::kOverBus);
    work.is_output_in_host = is_output_in_host;
    return Plan(work).parcel_words;
  };
  EXPECT_EQ(words(128, true), 128);
  EXPECT_EQ(words(129, true), 0);
  EXPECT_EQ(words(128, false), 0);
  table_.row_bytes = 3;
  EXPECT_EQ(words(3, true), 3);
}

TEST_F(PlanTest, TakesBlocksWithoutTheTableOnlyIfItsHoldersWouldBeSlow) {
  BlockSet holder;
  holder.Add(7, 1);
  holders_ = {holder, 0, holders_.blocks.Without(holder)};
  EXPECT_EQ(Plan(Gather(4 * 2048, Access::kOverBus)).blocks, holder);
  EXPECT_EQ(Plan(Gather(5 * 2048, Access::kOverBus)).blocks.size(), 5);
  EXPECT_EQ(Plan(Gather(1 << 24, Access::kDevice)).blocks.size(), kBlocks - 1);
}

TEST_F(PlanTest, RoutesOnAFewHoldersOnlyAmongManyCallers) {
  BlockSet few;
  few.Add(0, 8);
  holders_ = {few, 2, holders_.blocks.Without(few)};
  EXPECT_FALSE(IsWorthRouting(holders_, /*callers=*/1));
  EXPECT_TRUE(IsWorthRouting(holders_, /*callers=*/4));
}

TEST_F(PlanTest, SplitsARoutedJobWithNoGap) {
  BlockSet half;
  half.Add(kBlocks / 2, kBlocks / 2);
  const BlockSet others = holders_.blocks.Without(half);
  for (const uint32_t row_bytes : {1, 2, 4, 8, 16}) {
    for (uint32_t span_log2 = 1; span_log2 <= kMaxSpanLog2; ++span_log2) {
      table_.row_bytes = row_bytes;
      const Work work = Gather((1 << 26) + 1, Access::kDevice);
      constexpr uint64_t kStart = uint64_t{5} * kItemsOfWholeTiles;
      Job routed = PlanJob(work, {half, span_log2, others}, {kStart * row_bytes}, false).job;
      const uint32_t end = routed.first_tile + routed.lookup.tiling.tiles;
      const Job streamed = SplitOff(routed, work, others).value_or(Job{});
      const uint64_t tile = streamed.lookup.tiling.tile_size;
      EXPECT_EQ(streamed.first_tile * tile, kStart * row_bytes);
      EXPECT_EQ((streamed.first_tile + streamed.lookup.tiling.tiles) * tile,
                uint64_t{routed.first_tile} * routed.lookup.tiling.tile_size);
      EXPECT_EQ(routed.first_tile + routed.lookup.tiling.tiles, end);
      EXPECT_EQ(streamed.blocks.size(), kBlocks / 2 - 1);
    }
  }
}

TEST_F(PlanTest, TakesABlockForEachTileRoundRobin) {
  const auto [job, next, is_last] = PlanJob(Gather(3 * 2048, Access::kOverBus), holders_,
                                            {.next_block = kBlocks - 1}, /*is_short=*/true);
  BlockSet expected;
  expected.Add(kBlocks - 1, 1);
  expected.Add(0, 2);
  EXPECT_EQ(job.blocks, expected);
  EXPECT_EQ(job.early_bytes, 0);
  EXPECT_EQ(next.next_block % kMaxBlocks, 2);
  EXPECT_TRUE(is_last);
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

TEST_F(PlanTest, SparesAPoolOfUnsignedIndicesTheLoopThatSkips) {
  const auto skips = [](DType indices) {
    const PoolRequest pool{.table = "t", .indices = {{indices, {1, 8}}, {}}, .skip_negative = true};
    return resolve::Resolve(pool, {DType::kFloat32, {10}}, {}, {})->lookup.pool.skip_negative;
  };
  EXPECT_TRUE(skips(DType::kInt32));
  EXPECT_FALSE(skips(DType::kUint32));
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

TEST_F(PlanTest, KeepsLongJobsAwayFromThePoller) {
  EXPECT_FALSE(Plan(Gather(1 << 24, Access::kDevice)).blocks.Contains(kPoller));
  const Work pool = Pool(1000, 1000, Access::kOverBus);
  EXPECT_FALSE(Plan(pool).blocks.Contains(kPoller));

  // Unless there is no other block.
  holders_.blocks = {};
  holders_.blocks.Add(kPoller, 1);
  EXPECT_EQ(Plan(pool).blocks, holders_.blocks);
}

TEST_F(PlanTest, GivesOrdinaryLargeLookupsOneJob) {
  EXPECT_EQ(CountJobs(Gather(1 << 24, Access::kOverBus)), 1);
  EXPECT_EQ(CountJobs(Gather(1 << 28, Access::kDevice)), 1);
  EXPECT_EQ(CountJobs(Pool(1 << 24, 16, Access::kDevice)), 1);
  EXPECT_EQ(CountJobs(Interp(1 << 27, InterpMethod::kLinear)), 1);
}

TEST_F(PlanTest, BoundsEveryTurnAndJob) {
  Work six_axes = Interp(1 << 24, InterpMethod::kLinear);
  six_axes.lookup.interp.rank = 6;
  six_axes.lookup.interp.result_type = NumberType::Of(DType::kUint8);
  six_axes.lookup.interp.result_bytes = 1;
  table_.rows = 1 << 28;
  for (const uint32_t blocks : {kBlocks, 2U}) {
    holders_.blocks = {};
    holders_.blocks.Add(0, blocks);
    for (const Work& work :
         {Gather(1 << 30, Access::kOverBus), Gather(1 << 30, Access::kDevice), six_axes,
          Pool(1 << 30, 0, Access::kOverBus), Pool(1 << 21, 383, Access::kDevice),
          Interp(1 << 29, InterpMethod::kLinear)}) {
      EXPECT_GT(CountJobs(work), 1);
    }
  }
}

TEST_F(PlanTest, ResumesARoutedGatherWhereverItsTableHasMoved) {
  for (const uint32_t row_bytes : {1, 2, 4, 8, 16}) {
    table_.row_bytes = row_bytes;
    const Work work = Gather(1 << 26, Access::kDevice);
    for (JobPlan plan{}; !plan.is_last;) {
      holders_.routed_span_log2 = (holders_.routed_span_log2 + 2) % (kMaxSpanLog2 + 1);
      const uint64_t done = plan.next.done;
      plan = PlanJob(work, holders_, plan.next, /*is_short=*/false, /*time=*/1000);
      ASSERT_EQ(uint64_t{plan.job.first_tile} * plan.job.lookup.tiling.tile_size, done);
    }
  }
}

}  // namespace
}  // namespace lutd::resident
