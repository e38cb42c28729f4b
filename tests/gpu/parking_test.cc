// The kernel leaves the device when it should, and lookups never notice.
#include <chrono>
#include <thread>
#include <vector>

#include "tests/gpu/device_test.h"

namespace lutd::test {
namespace {

using namespace std::chrono_literals;

TEST_P(DeviceTest, ParksWhenIdleAndWakesWithItsTablesLoaded) {
  Restart({.park_after = 5ms});
  const auto is_parked = [this] { return engine_->Stats().is_parked; };
  for (const auto& [size_bytes, counter] : Placements()) {
    ASSERT_TRUE(Eventually(is_parked));
    const Counters before = engine_->Status().counters;
    Put(random_.Table(size_bytes / 4, 4));
    EXPECT_TRUE(is_parked());
    for (int wakes = 0; wakes < 3; ++wakes) {
      ExpectGather(random_.Indices(DType::kInt32, 1000, size_bytes / 4));
      ASSERT_TRUE(Eventually(is_parked));
    }
    const Counters after = engine_->Status().counters;
    EXPECT_EQ(after.kernel_launches - before.kernel_launches, 3);
    EXPECT_EQ(after.*counter - before.*counter, 3000);
  }
}

TEST_P(DeviceTest, ParksBetweenTheCallsOfManyClients) {
  Restart({.park_after = 1ms});
  Put(random_.Table(100'000, 4));
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    threads.emplace_back([this, seed] {
      const Client client = seed == 0 ? NewClient() : NewLocalClient();
      for (Random random(seed); engine_->Status().counters.kernel_launches < 40;) {
        const Tensor indices = random.Indices(DType::kInt32, random.Size(20'000), 100'000);
        ExpectGathered(client.Gather("t", indices.view()), indices);
        if (random.OneIn(5)) Must(client.Put("other", random.Table(random.Size(9999), 64).view()));
        std::this_thread::sleep_for(random.Below(8000) * 1us);
      }
    });
  }
}

TEST_P(DeviceTest, LaunchesAgainBeforeADisplaysWatchdogActs) {
  if (!GetParam().is_gpu) GTEST_SKIP() << "the unit tests cover this on the host";
  Restart({}, /*simulates_watchdog=*/true);
  Put(random_.Table(1000, 4));
  const uint64_t before = engine_->Status().counters.kernel_launches;
  ASSERT_TRUE(Eventually([&] {
    ExpectGather(random_.Indices(DType::kInt32, 1000, 1000));
    return engine_->Status().counters.kernel_launches >= before + 2;
  }));
  EXPECT_EQ(engine_->Status().counters.lookups_device_memory, 0);
}

}  // namespace
}  // namespace lutd::test
