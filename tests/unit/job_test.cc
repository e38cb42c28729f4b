#include <gtest/gtest.h>

#include <vector>

#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/tile_run.h"
#include "lutd/limits.h"

namespace lutd::test {
namespace {

// The error grows with the number, so the last multiple of the divisor is the hardest case.
TEST(Reciprocal, DividesExactlyByEveryRowSize) {
  constexpr uint32_t kLargest = (1 << 22) - 1;
  for (uint32_t divisor = 1; divisor <= kMaxRowBytes; ++divisor) {
    const detail::Reciprocal reciprocal(divisor);
    const uint32_t multiple = kLargest / divisor * divisor;
    for (const uint32_t number : {0U, divisor - 1, divisor, multiple - 1, multiple, kLargest}) {
      ASSERT_EQ(reciprocal.Times(number), number / divisor) << number << " / " << divisor;
    }
  }
}

TEST(SmallReciprocal, DividesExactlyWithinItsLimits) {
  constexpr uint32_t kLargest = detail::SmallReciprocal::kMaxNumber;
  for (uint32_t divisor = 1; divisor <= detail::SmallReciprocal::kMaxDivisor; ++divisor) {
    const detail::SmallReciprocal reciprocal(divisor);
    const uint32_t multiple = kLargest / divisor * divisor;
    for (const uint32_t number : {0U, divisor - 1, divisor, multiple - 1, multiple, kLargest}) {
      ASSERT_EQ(reciprocal.Times(number), number / divisor) << number << " / " << divisor;
    }
  }
}

void Mark(const detail::TileRun& run, std::vector<int>& tiles) {
  for (uint32_t i = 0; i < run.count; ++i) ++tiles.at(run.first + i);
}

TEST(TileRun, ClaimsCoverEveryTileOnceAndEndSmall) {
  detail::Job job{};
  job.members = 7;
  for (const uint8_t longest : {0, 1, 4, 8, 16}) {
    for (job.tiles = 1, job.longest_run = longest; job.tiles < 300; ++job.tiles) {
      std::vector<int> tiles(job.tiles);
      detail::TileRun run{};
      uint32_t claim = 0;
      for (; !run.is_last; ++claim) Mark(run = detail::ClaimedRun(job, claim), tiles);
      EXPECT_EQ(run.count, 1);
      EXPECT_EQ(tiles, std::vector(job.tiles, 1));
      EXPECT_TRUE(detail::ClaimedRun(job, claim).count == 0 &&
                  detail::ClaimedRun(job, claim).is_last);
    }
  }
}

TEST(TileRun, TeamsCoverEveryTileOnce) {
  detail::Job job{};
  for (const uint32_t first : {4, 28, 32, 200}) job.crew.Add(first, 4);
  job.members = 16;
  job.gather.span_log2 = 2;
  job.longest_run = 5;
  for (job.tiles = 1; job.tiles < 100; ++job.tiles) {
    std::vector<int> tiles(job.tiles);
    for (const uint32_t block : {4, 31, 33, 202}) {
      detail::TileRun run{};
      for (uint32_t turn = 0; !run.is_last; ++turn)
        Mark(run = detail::TeamRun(job, block, turn), tiles);
    }
    EXPECT_EQ(tiles, std::vector(job.tiles, 1));
  }
}

}  // namespace
}  // namespace lutd::test
