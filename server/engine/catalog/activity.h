// What lookups have done with one table, through all its versions.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "lutd/info.h"
#include "server/engine/placement/traffic.h"

namespace lutd::engine {

// Any thread may call its methods.
class Activity {
 public:
  using Time = std::chrono::sys_time<std::chrono::milliseconds>;

  void Count(uint64_t lookups, bool is_streamed, Time now) {
    last_used_.store(now, std::memory_order_relaxed);
    if (is_streamed) streamed_ += lookups;
    lookups_ += lookups;
  }

  uint64_t lookups() const { return lookups_; }
  uint64_t streamed() const { return streamed_; }
  Usage usage() const {
    const uint64_t count = lookups_;
    if (count == 0) return {};
    return {count, last_used_.load(std::memory_order_relaxed)};
  }

  // These two are the Placer's, under its mutex.
  TrafficMeter meter;
  Traffic placed_for;

 private:
  std::atomic<uint64_t> lookups_ = 0;
  std::atomic<uint64_t> streamed_ = 0;
  std::atomic<Time> last_used_ = Time();
};

}  // namespace lutd::engine
