// Keeps a replica up with the transactions that others commit.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "common/threads.h"
#include "server/store/store.h"

namespace lutd::engine {

// Thread-safe. Destroying it closes the feed.
class StoreFollower {
 public:
  using Clock = std::chrono::steady_clock;

  StoreFollower(store::Feed& feed, Clock::time_point current_at,
                std::function<absl::Status()> catch_up)
      : feed_(feed),
        catch_up_(std::move(catch_up)),
        current_at_(current_at),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Of the last attempt to catch up.
  absl::Status status() const {
    const MutexLock lock(mutex_);
    return status_;
  }

  // When the last attempt that succeeded began. The replica has all that was committed before.
  Clock::time_point current_at() const {
    const MutexLock lock(mutex_);
    return current_at_;
  }

 private:
  static constexpr Clock::duration kPause = std::chrono::milliseconds(200);

  void Run(const std::stop_token& stop) {
    const std::stop_callback close(stop, [this] { feed_.Close(); });
    while (!stop.stop_requested()) {
      absl::Status status = feed_.Await();
      const Clock::time_point start = Clock::now();
      if (status.ok()) status = catch_up_();
      {
        const MutexLock lock(mutex_);
        status_ = status;
        if (status.ok()) current_at_ = start;
      }
      if (absl::IsAborted(status)) return;
      if (status.ok()) continue;
      // An attempt at a damaged or oversized catalog loads all its other tables in vain, so rest
      // for four times as long as it took.
      const Clock::duration rest = (Clock::now() - start) * (absl::IsUnavailable(status) ? 0 : 4);
      SleepFor(std::max(kPause, rest), stop);
    }
  }

  store::Feed& feed_;
  const std::function<absl::Status()> catch_up_;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point current_at_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace lutd::engine
