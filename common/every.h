// A thread that does something at intervals.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace lutd {

// Returns false, and early, if it is told to stop.
inline bool SleepFor(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

// Until the thread is destroyed.
std::jthread Every(std::chrono::milliseconds interval, auto work) {
  return std::jthread([interval, work = std::move(work)](const std::stop_token& stop) mutable {
    while (SleepFor(interval, stop)) work();
  });
}

}  // namespace lutd
