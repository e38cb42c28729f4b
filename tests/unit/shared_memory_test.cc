// Unpinning stops the kernel, which must not hold lookups up for long.
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "kernels/host/host_backend.h"
#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/put.h"

namespace lutd::test {
namespace {

using namespace std::chrono_literals;

class PinningBackend final : public FaultyBackend {
 public:
  PinningBackend() : FaultyBackend(MakeHostBackend({.blocks = 2})) { device_.needs_pinning = true; }

  const Device& device() const override { return device_; }
  void Pause(uint32_t ticket, uint64_t looks) override {
    if (is_held_up) released.wait(false);
    FaultyBackend::Pause(ticket, looks);
  }

  static inline thread_local bool is_held_up = false;  // Then its job seems to take long.
  std::atomic<bool> released = false;

 private:
  Device device_ = FaultyBackend::device();
};

class SharedMemoryTest : public testing::Test {
 protected:
  SharedMemoryTest()
      : device_(new PinningBackend),
        engine_(Must(Engine::Start(std::unique_ptr<Backend>(device_), MakeMemoryStore(),
                                   {.stall_timeout = 60s, .max_shared_bytes = 80 * kMiB}))) {
    Must(PutTable(*engine_, {"t", {DType::kFloat32, {1}}}, ViewOf(std::vector{1.0F}).bytes));
  }

  absl::Status Gather() {
    const std::vector<int> indices(1000);
    const std::vector<LookupSpec> lookups = {{GatherRequest{"t", ViewOf(indices)}}};
    return engine_->Lookup(lookups, {}, {}).status();
  }

  PinningBackend* device_;
  const std::unique_ptr<Engine> engine_;
};

TEST_F(SharedMemoryTest, IsFreedAtOnceIfItsRoomIsNeeded) {
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(engine_->Share(80 * kMiB, Memory::kMapped).ok());
    EXPECT_TRUE(Gather().ok());
  }
}

TEST_F(SharedMemoryTest, WaitsForALongJobWhileOthersGoOn) {
  auto long_job = std::async(std::launch::async, [this] {
    PinningBackend::is_held_up = true;
    while (!device_->released) Must(Gather());
  });
  while (engine_->Stats().jobs == 0) std::this_thread::yield();
  Must(engine_->Share(kMiB, Memory::kMapped));
  for (int i = 0; i < 15; ++i) {
    std::this_thread::sleep_for(100ms);
    EXPECT_TRUE(Gather().ok());
  }
  device_->released = true;
  device_->released.notify_all();
  long_job.get();
  EXPECT_TRUE(Eventually([&] { return engine_->Stats().shared_bytes == 0; }));
}

TEST_F(SharedMemoryTest, HoldsNoLongerABagThanAMessageDoes) {
  const std::shared_ptr segment = Must(engine_->Share(80 * kMiB, Memory::kMapped)).segment;
  const uint64_t length = kMaxMessageBytes + 1;
  const PoolRequest pool{"t", {{DType::kUint8, {1, length}}, segment->bytes.first(length)}};
  const std::vector<LookupSpec> lookups = {
      {pool, 0, InPlace{segment->bytes.last(kKiB), Memory::kMapped}}};
  EXPECT_TRUE(Fails(engine_->Lookup(lookups, {}, {}), absl::StatusCode::kResourceExhausted,
                    "the size of the input"));
}

}  // namespace
}  // namespace lutd::test
