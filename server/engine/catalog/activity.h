// What lookups have done with one table, through all its versions.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "kernels/resolve/master.h"
#include "lutd/info.h"
#include "server/engine/placement/traffic.h"
#include "server/engine/placement/ways.h"

namespace lutd::engine {

// For a table's rows, or for its index. Any thread may call its methods.
class Demand {
 public:
  void Count(uint64_t lookups, bool is_streamed) {
    if (is_streamed) streamed_ += lookups;
    lookups_ += lookups;
  }

  uint64_t lookups() const { return lookups_; }
  uint64_t streamed() const { return streamed_; }

  // These are the Placer's, under its mutex.
  TrafficMeter meter;
  Traffic placed_for;
  Tuners tuners;

 private:
  std::atomic<uint64_t> lookups_ = 0;
  std::atomic<uint64_t> streamed_ = 0;
};

// Any thread may call its methods.
class Activity {
 public:
  using Time = std::chrono::sys_time<std::chrono::milliseconds>;

  // A lookup by key counts once here, and in the demand for both parts.
  void Count(uint64_t lookups, Time now) {
    last_used_.store(now, std::memory_order_relaxed);
    lookups_ += lookups;
  }

  uint64_t lookups() const { return lookups_; }
  Usage usage() const {
    const uint64_t count = lookups_;
    if (count == 0) return {};
    return {count, last_used_.load(std::memory_order_relaxed)};
  }

  Demand& DemandFor(resolve::Part part) { return part == resolve::Part::kIndex ? index_ : rows_; }

 private:
  std::atomic<uint64_t> lookups_ = 0;
  std::atomic<Time> last_used_ = Time();
  Demand rows_;
  Demand index_;
};

}  // namespace lutd::engine
