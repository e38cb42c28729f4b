// What the engine takes for a fault of the device, and what it does not.
#include <gtest/gtest.h>

#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "kernels/backend/host/host_backend.h"
#include "kernels/resident/mailbox.h"
#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/put.h"

namespace lutd::test {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;

class OpenBackend final : public FaultyBackend {
 public:
  OpenBackend() : FaultyBackend(backend::MakeHostBackend({.blocks = 2})) {}

  std::error_code Launch(const resident::KernelArgs& args,
                         const backend::LaunchShape& layout) override {
    mailbox = args.mailbox;
    if (on_launch) on_launch();
    return FaultyBackend::Launch(args, layout);
  }

  resident::Mailbox* mailbox = nullptr;
  std::function<void()> on_launch;
};

class FaultTest : public testing::Test {
 protected:
  FaultTest()
      : device_(new OpenBackend),
        engine_(Must(engine::Engine::Start(std::unique_ptr<backend::Backend>(device_),
                                           store::MakeMemoryStore(), {.stall_timeout = 500ms}))) {
    Must(Put());
  }
  ~FaultTest() override { device_->Revive(); }

  absl::Status Put(uint64_t rows = 4) {
    const std::vector<float> table(rows, 1);
    return PutTable(*engine_, {"t", ViewOf(table).spec}, ViewOf(table).bytes).status();
  }

  absl::Status Gather() {
    const std::array index = {0};
    return engine_->Lookup(std::array{engine::LookupSpec{GatherRequest{"t", ViewOf(index)}}})
        .status();
  }

  OpenBackend* device_;
  std::unique_ptr<engine::Engine> engine_;
};

TEST_F(FaultTest, ADeadKernelIsNoticedWithNoRequestInFlight) {
  device_->is_dead = true;
  while (engine_->fault().ok()) std::this_thread::sleep_for(1ms);
  EXPECT_TRUE(Fails(Gather(), StatusCode::kUnavailable, "the device failed"));
  EXPECT_TRUE(Fails(Put(), StatusCode::kUnavailable, "the device failed"));
}

TEST_F(FaultTest, AKernelThatStartsJustAsAFaultIsNoticedIsStillStopped) {
  device_->on_launch = [this] {
    device_->is_dead = true;
    while (engine_->fault().ok()) std::this_thread::sleep_for(1ms);
  };
  EXPECT_TRUE(Fails(Put(75'000), StatusCode::kUnavailable, "the device failed"));
}

TEST_F(FaultTest, AHangFailsEveryCallInFlightOrWaitingForATicket) {
  device_->hangs = true;
  std::vector<std::future<absl::Status>> calls(resident::kTickets + 8);
  for (auto& call : calls) call = std::async(std::launch::async, [this] { return Gather(); });
  int failures = 0;
  for (auto& call : calls) {
    const absl::Status status = call.get();  // The poller may have been awake for the first few.
    if (status.ok()) continue;
    EXPECT_TRUE(Fails(status, StatusCode::kUnavailable, "no progress for 500 ms"));
    ++failures;
  }
  EXPECT_GT(failures, 0);
}

TEST_F(FaultTest, AHangEndsACommitThatWaitsToReloadOrToLaunchAgain) {
  device_->hangs = true;
  absl::Status status;
  for (uint64_t rows = 80'000; status.ok(); rows ^= 80'004) status = Put(rows);
  EXPECT_TRUE(Fails(status, StatusCode::kUnavailable, "no progress"));
}

TEST_F(FaultTest, AnIdleKernelIsNotStalled) {
  device_->hangs = true;
  std::this_thread::sleep_for(1s);
  device_->hangs = false;
  EXPECT_TRUE(Gather().ok());
}

TEST_F(FaultTest, ALongBagBeatsThePulse) {
  const std::vector<uint8_t> bag(100'000);
  const std::array lookups = {engine::LookupSpec{PoolRequest{"t", ViewOf(bag, {1, bag.size()})}}};
  Must(engine_->Lookup(lookups));
  const auto& blocks = device_->mailbox->counters;
  EXPECT_NE(blocks[0].heartbeat + blocks[1].heartbeat, 0);
}

TEST_F(FaultTest, AJobMayTakeLongerThanTheTimeoutWhileAPulseBeats) {
  device_->hangs = true;
  std::future<absl::Status> call;
  do {
    call = std::async(std::launch::async, [this] { return Gather(); });
  } while (call.wait_for(100ms) == std::future_status::ready);
  for (uint64_t beat = 1; beat <= 100; ++beat) {
    std::atomic_ref(device_->mailbox->counters[1].heartbeat).store(beat);
    std::this_thread::sleep_for(10ms);
  }
  device_->Revive();
  device_->WakePoller();
  EXPECT_TRUE(call.get().ok());
}

}  // namespace
}  // namespace lutd::test
