#include "kernels/resident/parcel.h"

#include <gtest/gtest.h>

#include <numeric>
#include <thread>
#include <vector>

#include "kernels/backend/host/host_block.h"

namespace lutd::resident {
namespace {

class ParcelTest : public testing::TestWithParam<uint32_t> {
 protected:
  // The data includes a word of zeros, which must not look like one that has yet to arrive.
  ParcelTest() { std::iota(sent_.begin(), sent_.end(), 0); }

  void Send(uint32_t words) { parcel_.Send(block_, std::as_bytes(std::span(sent_)).data(), words); }
  bool TryTake() {
    return parcel_.TryTake(std::as_writable_bytes(std::span(taken_)).data(), GetParam());
  }

  Parcel parcel_{};
  std::vector<uint32_t> sent_ = std::vector<uint32_t>(GetParam());
  std::vector<uint32_t> taken_ = std::vector<uint32_t>(GetParam(), UINT32_MAX);
  backend::Events events_;
  std::barrier<> cluster_{1};
  backend::HostBlock block_{0, 0, cluster_, events_};
};

TEST_P(ParcelTest, IsTakenOnceAndOnlyWhenWhole) {
  Send(GetParam() - 1);
  EXPECT_FALSE(TryTake());
  EXPECT_EQ(taken_, std::vector<uint32_t>(GetParam(), UINT32_MAX));
  Send(GetParam());
  EXPECT_TRUE(TryTake());
  EXPECT_EQ(taken_, sent_);
  EXPECT_FALSE(TryTake());
}

// A parcel may arrive before its job's completion, so nothing else orders the two ends.
// ThreadSanitizer fails this test if either touches a word without an atomic.
TEST_P(ParcelTest, NeedsNoFence) {
  const std::jthread sender([this] { Send(GetParam()); });
  while (!TryTake()) std::this_thread::yield();
  EXPECT_EQ(taken_, sent_);
}

INSTANTIATE_TEST_SUITE_P(Words, ParcelTest, testing::Values(1, 33, Parcel::kWords));

}  // namespace
}  // namespace lutd::resident
