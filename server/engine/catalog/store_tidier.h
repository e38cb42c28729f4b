// Lets deleted tables expire and gives freed room back, also while no client calls.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/macros.h"
#include "common/mutex.h"
#include "common/sizes.h"
#include "common/threads.h"
#include "server/engine/caller.h"
#include "server/store/store.h"

namespace lutd::engine {

// Thread-safe.
class StoreTidier {
 public:
  explicit StoreTidier(store::Store& store)
      : store_(store), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Commits come first. While they keep coming, it takes only one small step a second.
  void NoteCommit() { is_busy_ = true; }

  // Works on the caller's thread and in large steps, until the backlog is no more than `goal`.
  absl::Status ReduceTo(store::Backlog goal, const Caller& caller) {
    for (;;) {
      const absl::StatusOr<store::Backlog> left = store_.Tidy(kLargeStepBytes);
      if (!absl::IsDeadlineExceeded(left.status()) && left.value_or(goal) <= goal) {
        return left.status();
      }
      LUTD_RETURN_IF_ERROR(caller.Check());
      std::this_thread::sleep_for(kPause);
    }
  }

  // Of the last step that it took by itself.
  absl::Status status() const {
    const MutexLock lock(mutex_);
    return status_;
  }

 private:
  static constexpr std::chrono::seconds kInterval{1};
  static constexpr std::chrono::milliseconds kPause{1};  // Lets others have the store's lock.
  static constexpr uint64_t kSmallStepBytes = 512 * kKiB;
  static constexpr uint64_t kLargeStepBytes = 4 * kMiB;  // A commit waits for one step.

  void Run(const std::stop_token& stop) {
    while (SleepFor(kInterval, stop)) {
      const bool was_busy = is_busy_.exchange(false);
      absl::StatusOr<store::Backlog> left;
      do {
        left = store_.Tidy(kSmallStepBytes);
      } while (left.ok() && *left != store::Backlog::kNone && !was_busy && SleepFor(kPause, stop) &&
               !is_busy_);
      const MutexLock lock(mutex_);
      if (!absl::IsDeadlineExceeded(left.status())) status_ = left.status();
    }
  }

  store::Store& store_;
  std::atomic<bool> is_busy_ = false;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace lutd::engine
