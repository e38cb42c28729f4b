// Keeps a replica up with the transactions that others commit.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "common/every.h"
#include "server/store/store.h"

namespace lutd::engine {

// Thread-safe. Destroying it closes the feed.
class StoreFollower {
 public:
  StoreFollower(store::Feed& feed, std::function<absl::Status()> catch_up)
      : feed_(feed),
        catch_up_(std::move(catch_up)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Of the last attempt to catch up.
  absl::Status status() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr Clock::duration kPause = std::chrono::milliseconds(200);

  void Run(const std::stop_token& stop) {
    const std::stop_callback close(stop, [this] { feed_.Close(); });
    while (!stop.stop_requested()) {
      absl::Status status = feed_.Await();
      const Clock::time_point start = Clock::now();
      if (status.ok()) status = catch_up_();
      {
        const std::lock_guard lock(mutex_);
        status_ = status;
      }
      if (absl::IsAborted(status)) return;
      if (status.ok()) continue;
      // Each attempt at a catalog that is damaged or too large loads its other tables again.
      const Clock::duration rest = (Clock::now() - start) * (absl::IsUnavailable(status) ? 0 : 4);
      SleepFor(std::max(kPause, rest), stop);
    }
  }

  store::Feed& feed_;
  const std::function<absl::Status()> catch_up_;
  mutable std::mutex mutex_;  // Guards the next.
  absl::Status status_;
  std::jthread thread_;
};

}  // namespace lutd::engine
