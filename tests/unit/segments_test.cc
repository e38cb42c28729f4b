// Unpinning stops the kernel, which must not hold lookups up for long.
#include <gtest/gtest.h>

#include <future>
#include <thread>
#include <vector>

#include "tests/support/watched_backend.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

using namespace std::chrono_literals;

class SegmentsTest : public EngineFixture {
 protected:
  SegmentsTest() {
    engine_ = StartEngine(std::unique_ptr<backend::Backend>(device_),
                          {.stall_timeout = 60s, .max_shared_bytes = 80 * kMiB});
    device_->NeedPinning();
    Must(PutFloats(4));
  }

  WatchedBackend* const device_ = new WatchedBackend;
  const std::vector<int> zeros_ = std::vector<int>(1000);
};

TEST_F(SegmentsTest, IsFreedAtOnceIfItsBytesAreNeeded) {
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(engine_->Share(80 * kMiB, engine::Memory::kMapped).ok());
    EXPECT_TRUE(Gather(ViewOf(zeros_)).ok());
  }
}

TEST_F(SegmentsTest, StopsTheKernelForLanesOnlyOnceManyHaveEnded) {
  const auto launches = [&] { return engine_->Status().counters.kernel_launches; };
  const auto open_and_close = [&] {
    Must(engine_->Share(6 * kMiB, engine::Memory::kMapped, engine::Purpose::kLane));
  };
  const uint64_t before = launches();
  open_and_close();
  EXPECT_EQ(engine_->Stats().shared_bytes, 0);
  std::this_thread::sleep_for(1200ms);
  EXPECT_EQ(launches(), before);
  open_and_close();
  EXPECT_TRUE(Eventually([&] { return launches() > before; }));
}

TEST_F(SegmentsTest, WaitsForALongJobWhileOthersGoOn) {
  device_->hold_next = true;
  auto long_job = std::async(std::launch::async, [this] {
    while (device_->hold_next) Must(Gather(ViewOf(zeros_)));
  });
  device_->is_holding.wait(false);
  Must(engine_->Share(kMiB, engine::Memory::kMapped));
  for (int i = 0; i < 15; ++i) {
    std::this_thread::sleep_for(100ms);
    EXPECT_TRUE(Gather(ViewOf(zeros_)).ok());
  }
  device_->is_holding = false;
  device_->is_holding.notify_all();
  long_job.get();
  EXPECT_TRUE(Eventually([&] { return engine_->Stats().shared_bytes == 0; }));
}

}  // namespace
}  // namespace lutd::test
