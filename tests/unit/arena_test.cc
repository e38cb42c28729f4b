#include "server/engine/memory/arena.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "tests/support/assertions.h"
#include "tests/support/random.h"

namespace lutd::engine {
namespace {

using absl::StatusCode;
using test::Fails;
using test::Must;

class ArenaTest : public testing::Test {
 protected:
  static constexpr uint64_t kCapacity = 64 * Arena::kAlignmentBytes;

  std::vector<std::byte> region_ = std::vector<std::byte>(kCapacity);
  Arena arena_{region_};
  const Caller impatient_{[] { return true; }};
};

TEST_F(ArenaTest, LendsDisjointPiecesAndMergesThemAgain) {
  test::Random random(1);
  for (int round = 0; round < 50; ++round) {
    std::vector<Arena::Lease> leases;
    for (uint64_t used = 0; used + kCapacity / 4 <= kCapacity;) {
      leases.push_back(Must(arena_.Borrow(random.Size(kCapacity / 4), impatient_)));
      ASSERT_EQ(leases.back().get(), region_.data() + used);
      used += leases.back().get_deleter().size_bytes;
    }
    for (size_t i = 0; i < 2 * leases.size(); ++i) leases[random.Below(leases.size())].reset();
    leases.clear();
    ASSERT_TRUE(arena_.Borrow(kCapacity, impatient_).ok());
  }
}

TEST_F(ArenaTest, RefusesAtOnceWhatCanNeverFit) {
  EXPECT_TRUE(Fails(arena_.Borrow(kCapacity + 1, {}), StatusCode::kResourceExhausted, "8192"));
}

TEST_F(ArenaTest, WaitsForFreeBytes) {
  Arena::Lease all = Must(arena_.Borrow(kCapacity, {}));
  const Caller frees_while_waiting{[&, returned = std::make_shared<std::future<void>>()] {
    if (!returned->valid()) *returned = std::async(std::launch::async, [&] { all.reset(); });
    return false;
  }};
  EXPECT_TRUE(arena_.Borrow(1, frees_while_waiting).ok());
}

TEST_F(ArenaTest, LetsNobodyPassALargeRequestThatHasWaited) {
  Arena::Lease small = Must(arena_.Borrow(1, {}));
  std::atomic<bool> has_waited = false;
  const Caller patient{[&] {
    has_waited = true;
    return false;
  }};
  auto large = std::async(std::launch::async, [&] { return arena_.Borrow(kCapacity, patient); });
  while (!has_waited) std::this_thread::yield();
  EXPECT_TRUE(Fails(arena_.Borrow(1, impatient_), StatusCode::kCancelled));
  small.reset();
  EXPECT_TRUE(large.get().ok());
  EXPECT_TRUE(arena_.Borrow(1, impatient_).ok());
}

TEST_F(ArenaTest, StopsWaitingInTheEnd) {
  const Arena::Lease all = Must(arena_.Borrow(kCapacity, {}));
  EXPECT_TRUE(Fails(arena_.Borrow(1, impatient_), StatusCode::kCancelled));
  EXPECT_TRUE(Fails(arena_.Borrow(1, {}), StatusCode::kUnavailable, "busy"));
}

}  // namespace
}  // namespace lutd::engine
