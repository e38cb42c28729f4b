// A host back end for tests of when the kernel stops.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "kernels/host/host_backend.h"
#include "kernels/mailbox.h"
#include "tests/support/faulty_backend.h"

namespace lutd::test {

inline constexpr uint32_t kSmallRoom = 20 * kKiB;

// Shows its mailbox, has a smaller room, and can keep a lookup in flight.
class WatchedBackend final : public FaultyBackend {
 public:
  explicit WatchedBackend(std::optional<std::chrono::milliseconds> max_run_time = std::nullopt)
      : FaultyBackend(MakeHostBackend({.blocks = 4})) {
    device_.max_run_time = max_run_time;
    device_.chip.smaller_rooms = {kSmallRoom};
  }

  void NeedPinning() { device_.needs_pinning = true; }

  const Device& device() const override { return device_; }
  std::error_code Launch(const KernelArgs& args, const Layout& layout) override {
    mailbox = args.mailbox;
    return FaultyBackend::Launch(args, layout);
  }
  void Pause(uint32_t ticket, uint64_t looks) override {
    if (hold_next.exchange(false)) {
      is_holding = true;
      is_holding.notify_all();
      is_holding.wait(true);
    }
    FaultyBackend::Pause(ticket, looks);
  }

  const Mailbox* mailbox = nullptr;
  std::atomic<bool> hold_next = false;
  std::atomic<bool> is_holding = false;

 private:
  Device device_ = FaultyBackend::device();
};

}  // namespace lutd::test
