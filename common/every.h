// Sleeps that can be interrupted, and threads that do something at intervals.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace lutd {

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

}  // namespace lutd
