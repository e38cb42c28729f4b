#include "server/engine/memory/staging.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "tests/support/assertions.h"
#include "tests/support/random.h"

namespace lutd::test {
namespace {

using absl::StatusCode;

class StagingTest : public testing::Test {
 protected:
  static constexpr uint64_t kCapacity = 64 * engine::Staging::kAlignmentBytes;

  std::vector<std::byte> region_ = std::vector<std::byte>(kCapacity);
  engine::Staging staging_{region_};
  const engine::Caller impatient_{[] { return true; }};
};

TEST_F(StagingTest, LendsDisjointPiecesAndMergesThemAgain) {
  Random random(1);
  for (int round = 0; round < 50; ++round) {
    std::vector<engine::Staging::Lease> leases;
    for (uint64_t used = 0; used + kCapacity / 4 <= kCapacity;) {
      leases.push_back(Must(staging_.Borrow(random.Size(kCapacity / 4), impatient_)));
      ASSERT_EQ(leases.back().get(), region_.data() + used);
      used += leases.back().get_deleter().size_bytes;
    }
    for (size_t i = 0; i < 2 * leases.size(); ++i) leases[random.Below(leases.size())].reset();
    leases.clear();
    ASSERT_TRUE(staging_.Borrow(kCapacity, impatient_).ok());
  }
}

TEST_F(StagingTest, RefusesAtOnceWhatCanNeverFit) {
  EXPECT_TRUE(Fails(staging_.Borrow(kCapacity + 1, {}), StatusCode::kResourceExhausted, "8192"));
}

TEST_F(StagingTest, WaitsForRoom) {
  engine::Staging::Lease all = Must(staging_.Borrow(kCapacity, {}));
  const engine::Caller frees_while_waiting{[&, returned = std::make_shared<std::future<void>>()] {
    if (!returned->valid()) *returned = std::async(std::launch::async, [&] { all.reset(); });
    return false;
  }};
  EXPECT_TRUE(staging_.Borrow(1, frees_while_waiting).ok());
}

TEST_F(StagingTest, LetsNobodyPassALargeRequestThatHasWaited) {
  engine::Staging::Lease small = Must(staging_.Borrow(1, {}));
  std::atomic<bool> has_waited = false;
  const engine::Caller patient{[&] {
    has_waited = true;
    return false;
  }};
  auto large = std::async(std::launch::async, [&] { return staging_.Borrow(kCapacity, patient); });
  while (!has_waited) std::this_thread::yield();
  EXPECT_TRUE(Fails(staging_.Borrow(1, impatient_), StatusCode::kCancelled));
  small.reset();
  EXPECT_TRUE(large.get().ok());
  EXPECT_TRUE(staging_.Borrow(1, impatient_).ok());
}

TEST_F(StagingTest, StopsWaitingInTheEnd) {
  const engine::Staging::Lease all = Must(staging_.Borrow(kCapacity, {}));
  EXPECT_TRUE(Fails(staging_.Borrow(1, impatient_), StatusCode::kCancelled));
  EXPECT_TRUE(Fails(staging_.Borrow(1, {}), StatusCode::kUnavailable, "busy"));
}

}  // namespace
}  // namespace lutd::test
