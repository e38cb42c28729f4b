// A histogram of times, each kept to within half a percent.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

namespace lutd::lutctl::load {

class Latencies {
 public:
  void Add(std::chrono::nanoseconds time) {
    const auto ns = static_cast<uint64_t>(std::max<int64_t>(time.count(), 0));
    const uint64_t shift = std::bit_width(ns / (2 * kSteps));
    ++counts_[shift * kSteps + (ns >> shift)];
  }

  void Add(const Latencies& others) {
    std::ranges::transform(counts_, others.counts_, counts_.begin(), std::plus());
  }

  uint64_t count() const { return std::reduce(counts_.begin(), counts_.end()); }

  // Returns a quantile, such as 0.99, of the times. Returns 0 if there are none.
  double Microseconds(double quantile) const {
    auto rank = static_cast<uint64_t>(std::ceil(quantile * static_cast<double>(count()) - 1e-6));
    uint64_t bucket = 0;
    for (; rank > counts_[bucket]; ++bucket) rank -= counts_[bucket];
    const uint64_t shift = std::max<uint64_t>(bucket / kSteps, 1) - 1;
    const uint64_t middle = ((bucket - shift * kSteps) << shift) + (uint64_t{1} << shift) / 2;
    return static_cast<double>(middle) / 1e3;
  }

 private:
  static constexpr uint64_t kSteps = 128;  // Buckets from one power of two to the next.

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(64 * kSteps);
};

}  // namespace lutd::lutctl::load
