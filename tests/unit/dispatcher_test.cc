// Which blocks get a job, and when the kernel is launched again.
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <thread>
#include <vector>

#include "kernels/backend/host/host_backend.h"
#include "kernels/resident/mailbox.h"
#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/put.h"
#include "tests/support/watched_backend.h"

namespace lutd::test {
namespace {

class DispatcherTest : public testing::Test {
 protected:
  DispatcherTest()
      : backend_(new WatchedBackend),
        engine_(Must(engine::Engine::Start(std::unique_ptr<backend::Backend>(backend_),
                                           store::MakeMemoryStore(), {}))) {}

  void PutFloats(uint64_t size_bytes) {
    const std::vector<float> table(size_bytes / sizeof(float));
    const TensorView view = ViewOf(table);
    Must(PutTable(*engine_, {"t", view.spec}, view.bytes));
  }

  uint64_t launches() const { return engine_->Status().counters.kernel_launches; }

  WatchedBackend* backend_;
  std::unique_ptr<engine::Engine> engine_;
};

TEST_F(DispatcherTest, KeepsALongPoolOffTheClusterThatPolls) {
  PutFloats(300 * kKiB);
  const std::vector<int32_t> bag(100'000);
  TensorView indices = ViewOf(bag);
  indices.spec.shape = {1, bag.size()};
  Must(engine_->Lookup(std::array{engine::LookupSpec{PoolRequest{"t", indices}}}));
  EXPECT_EQ(backend_->mailbox->counters[2].counts[resident::kLookupsCluster], bag.size());
}

TEST_F(DispatcherTest, GivesBackSharedMemoryOnlyWhenIdle) {
  PutFloats(kSmallCapacity + 4);
  const uint64_t before = launches();
  {
    backend_->hold_next = true;
    const std::jthread client([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        Must(engine_->Lookup(
            std::array{engine::LookupSpec{GatherRequest{"t", ViewOf(std::array{0})}}}));
      }
    });
    backend_->is_holding.wait(false);
    PutFloats(kSmallCapacity);
    EXPECT_EQ(launches(), before);
    backend_->is_holding = false;
    backend_->is_holding.notify_all();
  }
  PutFloats(kSmallCapacity);
  EXPECT_EQ(launches(), before + 1);
}

TEST_F(DispatcherTest, EndsEachLaunchInTimeWhetherBusyOrIdle) {
  engine_ =
      Must(engine::Engine::Start(std::make_unique<WatchedBackend>(std::chrono::milliseconds(2)),
                                 store::MakeMemoryStore(), {}));
  PutFloats(kKiB);
  EXPECT_TRUE(Eventually([this] { return launches() >= 5; }));
  for (const uint64_t enough = launches() + 20; launches() < enough;) {
    Must(
        engine_->Lookup(std::array{engine::LookupSpec{GatherRequest{"t", ViewOf(std::array{0})}}}));
  }
  EXPECT_EQ(engine_->Status().counters.lookups_device_memory, 0);
}

}  // namespace
}  // namespace lutd::test
