#include "lutd/detail/job.h"

#include <gtest/gtest.h>

#include <vector>

#include "lutd/detail/tile_run.h"
#include "lutd/limits.h"

namespace lutd::test {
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
  job.members = 7;
  for (const uint8_t longest : {0, 1, 4, 8, 16}) {
    for (job.tiles = 1, job.longest_run = longest; job.tiles < 300; ++job.tiles) {
      std::vector<int> tiles(job.tiles);
      TileRun run{};
      uint32_t claim = 0;
      for (; !run.is_last; ++claim) Mark(run = ClaimedRun(job, claim), tiles);
      EXPECT_EQ(run.count, 1);
      EXPECT_EQ(tiles, std::vector(job.tiles, 1));
      EXPECT_TRUE(ClaimedRun(job, claim).count == 0 && ClaimedRun(job, claim).is_last);
    }
  }
}

TEST(TileRun, TeamsCoverEveryTileOnce) {
  Job job{};
  for (const uint32_t first : {4, 28, 32, 200}) job.crew.Add(first, 4);
  job.members = 16;
  job.gather.span_log2 = 2;
  job.longest_run = 5;
  for (job.tiles = 1; job.tiles < 100; ++job.tiles) {
    std::vector<int> tiles(job.tiles);
    for (const uint32_t block : {4, 31, 33, 202}) {
      TileRun run{};
      for (uint32_t turn = 0; !run.is_last; ++turn) Mark(run = TeamRun(job, block, turn), tiles);
    }
    EXPECT_EQ(tiles, std::vector(job.tiles, 1));
  }
}

}  // namespace
}  // namespace lutd::test
