// A host back end for tests of when the kernel stops.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "kernels/backend/host/host_backend.h"
#include "kernels/resident/mailbox.h"
#include "tests/support/faulty_backend.h"

namespace lutd::test {

inline constexpr uint32_t kSmallCapacity = 20 * kKiB;

// Its chip can also launch with `kSmallCapacity` bytes for tables. Setting `hold_next` keeps the
// next job that is waited for in flight, until `is_holding` is cleared.
class WatchedBackend final : public FaultyBackend {
 public:
  explicit WatchedBackend(std::optional<std::chrono::milliseconds> max_run_time = std::nullopt)
      : FaultyBackend(backend::MakeHostBackend({.blocks = 4})) {
    device_.max_run_time = max_run_time;
    device_.chip.smaller_capacities = {kSmallCapacity};
  }

  // Before the engine starts.
  void TakeTurns() { device_.is_time_sliced = true; }
  // As the timekeeper would on a GPU, after another process has had a turn.
  void Preempt() { ++std::atomic_ref(mailbox_.load()->preempted_at); }

  void NeedPinning() { device_.needs_pinning = true; }

  const backend::Device& device() const override { return device_; }
  std::error_code Launch(const resident::KernelArgs& args,
                         const backend::LaunchShape& shape) override {
    mailbox_ = args.mailbox;
    return FaultyBackend::Launch(args, shape);
  }
  void Pause(uint32_t ticket, uint64_t looks) override {
    if (hold_next.exchange(false)) {
      is_holding = true;
      is_holding.notify_all();
      is_holding.wait(true);
    }
    FaultyBackend::Pause(ticket, looks);
  }

  std::atomic<bool> hold_next = false;
  std::atomic<bool> is_holding = false;

 private:
  std::atomic<resident::Mailbox*> mailbox_ = nullptr;
  backend::Device device_ = FaultyBackend::device();
};

}  // namespace lutd::test
