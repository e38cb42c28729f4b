#include "kernels/resident/ring.h"

#include <gtest/gtest.h>

#include "kernels/backend/host/host_block.h"

namespace lutd::resident {
namespace {

class RingTest : public testing::TestWithParam<uint32_t> {
 protected:
  void Push(uint64_t count) {
    Job job{};
    job.lookup.count = job.lookup.tiling.tiles = count;
    job.stamp = static_cast<uint16_t>(count);
    writer_.Push(job);
  }

  std::optional<uint64_t> Pop() {
    Job job;
    if (!TryRead(block_, ring_, position_, job)) return std::nullopt;
    ++position_;
    EXPECT_EQ(job.lookup.tiling.tiles, job.lookup.count);
    EXPECT_EQ(job.stamp, static_cast<uint16_t>(job.lookup.count));
    return job.lookup.count;
  }

  Ring ring_{};
  backend::Events events_;
  std::barrier<> cluster_{1};
  backend::HostBlock block_{0, 0, cluster_, events_};
  RingWriter writer_{ring_, GetParam()};
  uint32_t position_ = GetParam();
};

TEST_P(RingTest, DeliversInOrderOverManyLaps) {
  uint64_t pushed = 0;
  uint64_t popped = 0;
  for (uint32_t burst = 0; burst <= Ring::kSlots; ++burst) {
    for (uint32_t i = 0; i < burst; ++i) Push(pushed++);
    while (popped < pushed) ASSERT_EQ(Pop(), popped++);
    ASSERT_EQ(Pop(), std::nullopt);
  }
}

TEST_P(RingTest, HoldsBackAJobUntilEveryWordHasArrived) {
  Ring::Slot& slot = ring_.slots[GetParam() % Ring::kSlots];
  const Ring::Slot before = slot;
  Push(7);
  const Ring::Slot after = slot;
  for (uint32_t late = 0; late < Ring::kWords; ++late) {
    slot.words[late] = before.words[late];
    ASSERT_EQ(Pop(), std::nullopt) << "word " << late;
    slot = after;
  }
  EXPECT_EQ(Pop(), 7);
}

INSTANTIATE_TEST_SUITE_P(FirstPosition, RingTest,
                         testing::Values(0, 1, UINT32_MAX - 100, UINT32_MAX));

}  // namespace
}  // namespace lutd::resident
