#include "server/rpc/admission/quota.h"

#include <gtest/gtest.h>

#include <array>
#include <future>
#include <thread>

#include "tests/support/assertions.h"

namespace lutd::rpc {
namespace {

using absl::StatusCode;
using test::Fails;
using test::Must;
using namespace std::chrono_literals;

struct FakeHolder final : Quota::Holder {
  void Evict(const absl::Status& /*why*/) override {
    is_evicted = true;
    is_evicted.notify_all();
  }
  void StallFor(Clock::duration time) { waiting_since = Clock::now() - time; }

  std::atomic<bool> is_evicted = false;
  std::unique_ptr<Quota::Lease> lease;
};

void Acquire(Quota& quota, FakeHolder& holder, uint64_t amount = 1) {
  holder.lease = Must(quota.Acquire(holder, amount, {}));
}

// Returns once the holder waits.
std::future<void> Queue(Quota& quota, FakeHolder& holder, uint64_t amount = 1) {
  const uint64_t before = quota.waiting();
  auto granted = std::async(std::launch::async, Acquire, std::ref(quota), std::ref(holder), amount);
  while (quota.waiting() == before) std::this_thread::yield();
  return granted;
}

TEST(Quota, RefusesWhenFullAndTakesLeasesBack) {
  Quota quota({"a test", 10, 0ms, 1min});
  std::array<FakeHolder, 2> holders;
  Acquire(quota, holders[0], 7);
  EXPECT_TRUE(
      Fails(quota.Acquire(holders[1], 4, {}), StatusCode::kUnavailable, "no room for a test"));
  EXPECT_EQ(quota.used(), 7);
  EXPECT_EQ(quota.waiting(), 0);
  holders[0].lease.reset();
  Acquire(quota, holders[1], 1000);
  EXPECT_EQ(quota.used(), 10);
}

TEST(Quota, StopsWaitingForACallerThatGivesUp) {
  Quota quota({"a test", 1, 1h, 1min});
  std::array<FakeHolder, 2> holders;
  Acquire(quota, holders[0]);
  EXPECT_TRUE(Fails(quota.Acquire(holders[1], 1, {[] { return true; }}), StatusCode::kCancelled));
}

TEST(Quota, GrantsTheNewestFirst) {
  Quota quota({"a test", 4, 1h, 1min});
  std::array<FakeHolder, 5> holders;
  Acquire(quota, holders[0], 2);
  Acquire(quota, holders[1], 2);
  const auto older = Queue(quota, holders[2], 2);
  const auto newer = Queue(quota, holders[3], 4);
  holders[1].lease.reset();
  EXPECT_EQ(quota.waiting(), 2);
  Acquire(quota, holders[4], 1);
  holders[4].lease.reset();
  holders[0].lease.reset();
  newer.wait();
  EXPECT_EQ(quota.waiting(), 1);
  holders[3].lease.reset();
  older.wait();
  EXPECT_EQ(quota.used(), 2);
}

TEST(Quota, EvictsTheYoungestOfThoseThatStallAndNoMoreThanItNeeds) {
  Quota quota({"a test", 5, 1h, 1min});
  std::array<FakeHolder, 6> holders;
  for (int i = 0; i < 5; ++i) Acquire(quota, holders[i]);
  for (int i = 0; i < 3; ++i) holders[i].StallFor(1h);
  holders[3].StallFor(1s);
  const auto granted = Queue(quota, holders[5]);
  holders[2].is_evicted.wait(false);
  holders[2].lease.reset();
  granted.wait();
  for (const int i : {0, 1, 3, 4}) EXPECT_FALSE(holders[i].is_evicted) << i;
}

TEST(Quota, SparesTheOldestAndEvictsNobodyInVain) {
  Quota quota({"a test", 4, 0ms, 1min});
  std::array<FakeHolder, 3> holders;
  for (int i = 0; i < 2; ++i) {
    Acquire(quota, holders[i], 2);
    holders[i].StallFor(1h);
  }
  EXPECT_TRUE(Fails(quota.Acquire(holders[2], 3, {}), StatusCode::kUnavailable));
  EXPECT_FALSE(holders[0].is_evicted || holders[1].is_evicted);
}

TEST(Quota, GivesALargeLeaseMoreTime) {
  Quota quota({"a test", 1'000'001, 0ms, 1ms, /*grace_units_per_ms=*/1});
  std::array<FakeHolder, 3> holders;
  Acquire(quota, holders[0]);
  Acquire(quota, holders[1], 1'000'000);
  holders[1].StallFor(500s);
  EXPECT_TRUE(Fails(quota.Acquire(holders[2], 1, {}), StatusCode::kUnavailable));
  EXPECT_FALSE(holders[1].is_evicted);
}

}  // namespace
}  // namespace lutd::rpc
