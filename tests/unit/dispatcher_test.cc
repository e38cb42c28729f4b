// Which blocks get a job, and when the kernel is launched again.
#include <gtest/gtest.h>

#include <memory>
#include <thread>
#include <vector>

#include "kernels/resident/mailbox.h"
#include "tests/support/watched_backend.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

class DispatcherTest : public EngineFixture {
 protected:
  DispatcherTest() { engine_ = StartEngine(std::unique_ptr<backend::Backend>(backend_)); }

  uint64_t launches() const { return engine_->Status().counters.kernel_launches; }

  WatchedBackend* const backend_ = new WatchedBackend;
};

TEST_F(DispatcherTest, KeepsALongPoolOffTheClusterThatPolls) {
  Must(PutFloats(300 * kKiB));
  const std::vector<int32_t> bag(100'000);
  Must(LookUp(*engine_, PoolRequest{"t", ViewOf(bag, {1, bag.size()})}));
  EXPECT_EQ(backend_->mailbox->counters[2].counts[resident::kLookupsCluster], bag.size());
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

}  // namespace
}  // namespace lutd::test
