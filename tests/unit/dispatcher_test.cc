// How a lookup's jobs make way for others, and when the kernel is launched again.
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "tests/support/reference_math.h"
#include "tests/support/watched_backend.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

class DispatcherTest : public EngineFixture {
 protected:
  DispatcherTest() { engine_ = StartEngine(std::unique_ptr<backend::Backend>(backend_)); }

  uint64_t launches() const { return engine_->Status().counters.kernel_launches; }
  uint64_t lookups() const { return engine_->Status().counters.lookups_per_sm; }

  WatchedBackend* const backend_ = new WatchedBackend;
};

TEST_F(DispatcherTest, DropsTheRestOfALookupThatIsCancelled) {
  Must(PutFloats(kKiB));
  const std::vector<uint8_t> zeros(1 << 24);
  for (const LookupRequest& lookup :
       std::vector<LookupRequest>{GatherRequest{"t", ViewOf(std::span(zeros).first(15 << 20))},
                                  PoolRequest{"t", ViewOf(zeros, {1, zeros.size()})},
                                  PoolRequest{"t", ViewOf(zeros, {zeros.size() / 4, 4})},
                                  InterpRequest{"t", ViewOf(std::span(zeros).first(15 << 20))}}) {
    const uint64_t before = lookups();
    const std::array specs = {engine::LookupSpec(lookup)};
    const engine::Caller impatient{[&] { return lookups() != before; }};
    EXPECT_TRUE(absl::IsCancelled(engine_->Lookup(specs, {}, impatient).status()));
    EXPECT_LT(lookups() - before, 15 << 20);
  }
}

TEST_F(DispatcherTest, LooksUpAndLaunchesAgainInTheMiddleOfABag) {
  Must(PutFloats(kKiB));
  const std::vector<uint8_t> bag(100'000);
  const std::array specs = {engine::LookupSpec(PoolRequest{"t", ViewOf(bag, {1, bag.size()})})};
  const uint64_t before = launches();
  uint64_t table_bytes = kKiB;
  const engine::Caller meddler{[&] {
    Must(PutFloats(table_bytes ^= 512 * kKiB));
    Must(Gather());
    return false;
  }};
  const engine::Reply reply = Must(engine_->Lookup(specs, {}, meddler));
  EXPECT_EQ(ValuesOf(reply.results[0]), std::vector<long double>{100'000});
  EXPECT_GT(launches(), before + 5);
}

TEST_F(DispatcherTest, CountsEmptyBagsAndEmptyRowsAsReads) {
  engine_ = StartEngine(std::make_unique<WatchedBackend>(), {.max_read_bytes = 4000});
  Must(PutFloats(kKiB));
  const auto pool = [&](uint64_t bags) {
    return LookUp(*engine_, PoolRequest{"t", {{DType::kInt32, {bags, 0}}, {}}}).status();
  };
  EXPECT_TRUE(pool(1000).ok());
  EXPECT_TRUE(Fails(pool(1001), kResourceExhausted, "reads"));
  Put("t", 1, 0);
  EXPECT_TRUE(Gather(ViewOf(std::vector<uint8_t>(4000))).ok());
  EXPECT_TRUE(Fails(Gather(ViewOf(std::vector<uint8_t>(4001))), kResourceExhausted, "reads"));
}

TEST_F(DispatcherTest, GivesBackSharedMemoryOnlyWhenIdle) {
  Must(PutFloats(kSmallCapacity + 4));
  const uint64_t before = launches();
  {
    backend_->hold_next = true;
    const std::jthread client([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) Must(Gather());
    });
    backend_->is_holding.wait(false);
    Must(PutFloats(kSmallCapacity));
    EXPECT_EQ(launches(), before);
    backend_->is_holding = false;
    backend_->is_holding.notify_all();
  }
  Must(PutFloats(kSmallCapacity));
  EXPECT_EQ(launches(), before + 1);
}

TEST_F(DispatcherTest, EndsEachLaunchInTimeWhetherBusyOrIdle) {
  engine_ = StartEngine(std::make_unique<WatchedBackend>(std::chrono::milliseconds(2)));
  Must(PutFloats(kKiB));
  EXPECT_TRUE(Eventually([this] { return launches() >= 5; }));
  for (const uint64_t enough = launches() + 20; launches() < enough;) Must(Gather());
  EXPECT_EQ(engine_->Status().counters.lookups_device_memory, 0);
}

TEST_F(DispatcherTest, ParksOnlyWhileAnotherProcessWantsTheDevice) {
  auto* const device = new WatchedBackend;
  device->TakeTurns();
  engine_ = StartEngine(std::unique_ptr<backend::Backend>(device));
  Must(PutFloats(kKiB));
  const auto parks_after_a_lookup = [this] {
    Must(Gather());
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    return engine_->Stats().is_parked;
  };
  EXPECT_FALSE(parks_after_a_lookup());
  EXPECT_EQ(launches(), 1);
  EXPECT_TRUE(Eventually([&] {
    device->Preempt();
    return parks_after_a_lookup();
  }));
  EXPECT_TRUE(Eventually(std::not_fn(parks_after_a_lookup)));
}

TEST_F(DispatcherTest, IgnoresOtherProcessesIfToldWhenToPark) {
  auto* const device = new WatchedBackend;
  device->TakeTurns();
  engine_ =
      StartEngine(std::unique_ptr<backend::Backend>(device), {.park_after = std::chrono::hours(1)});
  device->Preempt();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_FALSE(engine_->Stats().is_parked);
}

}  // namespace
}  // namespace lutd::test
