// Starts threads, and lets them wait.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <stop_token>
#include <system_error>
#include <thread>
#include <utility>

#include "common/mutex.h"

namespace lutd {

// Tells the CPU that a loop is spinning, which frees the core for its other hardware thread.
inline void RelaxCpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// Sleeps for `time`. Returns false at once if a stop is requested.
inline bool SleepFor(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

// Calls `work` after each interval, until the returned thread is destroyed.
std::jthread Every(std::chrono::milliseconds interval, auto work) {
  return std::jthread([interval, work = std::move(work)](const std::stop_token& stop) mutable {
    while (SleepFor(interval, stop)) work();
  });
}

// A set of threads, each of which is joined soon after its function returns. Thread-safe.
class Threads {
 public:
  ~Threads() { Join(); }

  // Returns false if the system cannot start another thread.
  bool Start(auto work) {
    const MutexLock lock(mutex_);
    const auto thread = running_.emplace(running_.end());
    try {
      *thread = std::jthread([this, thread, work = std::move(work)] {
        work();
        End(thread);
      });
      return true;
    } catch (const std::system_error&) {
      running_.erase(thread);
      return false;
    }
  }

  void Join() {
    MutexLock lock(mutex_);
    while (!running_.empty()) ended_.wait(lock);
    last_ended_ = {};
  }

  size_t size() const {
    const MutexLock lock(mutex_);
    return running_.size();
  }

 private:
  // A thread cannot join itself, so it joins the one that ended before it.
  void End(std::list<std::jthread>::iterator thread) {
    std::jthread earlier;  // Joined without the lock.
    const MutexLock lock(mutex_);
    earlier = std::exchange(last_ended_, std::move(*thread));
    running_.erase(thread);
    ended_.notify_all();
  }

  mutable Mutex mutex_;
  std::condition_variable ended_;
  std::list<std::jthread> running_ ABSL_GUARDED_BY(mutex_);
  std::jthread last_ended_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd
