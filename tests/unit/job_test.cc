#include "kernels/resident/job.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "lutd/detail/gather/routed_gather.h"
#include "lutd/limits.h"

namespace lutd::resident {
namespace {

// The error grows with the number, so the last multiple of the divisor is the hardest case.
TEST(Reciprocal, DividesExactlyByEveryRowSize) {
  constexpr uint32_t kLargest = (1 << 22) - 1;
  for (uint32_t divisor = 1; divisor <= kMaxRowBytes; ++divisor) {
    const Reciprocal reciprocal(divisor);
    const uint32_t multiple = kLargest / divisor * divisor;
    for (const uint32_t number : {0U, divisor - 1, divisor, multiple - 1, multiple, kLargest}) {
      ASSERT_EQ(reciprocal.Times(number), number / divisor) << number << " / " << divisor;
    }
  }
}

TEST(SmallReciprocal, DividesExactlyWithinItsLimits) {
  constexpr uint32_t kLargest = SmallReciprocal::kMaxNumber;
  for (uint32_t divisor = 1; divisor <= SmallReciprocal::kMaxDivisor; ++divisor) {
    const SmallReciprocal reciprocal(divisor);
    const uint32_t multiple = kLargest / divisor * divisor;
    for (const uint32_t number : {0U, divisor - 1, divisor, multiple - 1, multiple, kLargest}) {
      ASSERT_EQ(reciprocal.Times(number), number / divisor) << number << " / " << divisor;
    }
  }
}

void Mark(const TileRun& run, std::vector<int>& tiles) {
  for (uint32_t i = 0; i < run.count; ++i) ++tiles.at(run.first + i);
}

TEST(TileRun, ClaimsCoverEveryTileOnceAndEndSmall) {
  Job job{};
  job.block_count = 7;
  Tiling& tiling = job.lookup.tiling;
  for (const uint8_t longest : {0, 1, 4, 8, 16}) {
    for (tiling.tiles = 1, tiling.longest_run = longest; tiling.tiles < 300; ++tiling.tiles) {
      std::vector<int> tiles(tiling.tiles);
      TileRun run{};
      uint32_t claim = 0;
      for (; !run.is_last; ++claim) Mark(run = job.ClaimedRun(claim), tiles);
      EXPECT_EQ(run.count, 1);
      EXPECT_EQ(tiles, std::vector(tiling.tiles, 1));
      EXPECT_TRUE(job.ClaimedRun(claim).count == 0 && job.ClaimedRun(claim).is_last);
    }
  }
}

TEST(TileRun, CopiesOfARoutedJobCoverEveryTileOnce) {
  constexpr uint32_t kCopies = 4;
  Tiling tiling{};
  tiling.longest_run = 5;
  for (tiling.tiles = 1; tiling.tiles < 100; ++tiling.tiles) {
    std::vector<int> tiles(tiling.tiles);
    for (uint32_t copy = 0; copy < kCopies; ++copy) {
      TileRun run{};
      for (uint32_t turn = 0; !run.is_last; ++turn) {
        Mark(run = RoutedRun(tiling, copy, kCopies, turn), tiles);
      }
    }
    EXPECT_EQ(tiles, std::vector(tiling.tiles, 1));
  }
}

TEST(BlockSet, CountsTheBlocksBelowOne) {
  BlockSet blocks;
  for (const uint32_t first : {4, 28, 32, 200}) blocks.Add(first, 4);
  for (const auto [block, below] : {std::array{4, 0}, {31, 7}, {33, 9}, {202, 14}, {224, 16}}) {
    EXPECT_EQ(blocks.CountBelow(block), below) << block;
  }
}

}  // namespace
}  // namespace lutd::resident
