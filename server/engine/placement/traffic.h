// How busy a table is, as placement sees it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>

namespace lutd::engine {

// In lookups a second. An idle table has none.
struct Traffic {
  double lookups = 0;
  // Those of them that are in large jobs in device memory. Only these run at the chip's own rate.
  double streamed = 0;

  bool is_idle() const { return lookups == 0; }
};

// A table with fewer lookups a second is idle.
inline constexpr double kLeastTraffic = 30'000;

// Turns samples of a table's counters into its traffic.
//
// A long average keeps the traffic of a steady mix steady. But it would take seconds to notice
// that a table's users have left, so a table is also idle once it has gone unused for much longer
// than it usually does.
class TrafficMeter {
 public:
  using Clock = std::chrono::steady_clock;

  // Takes the totals so far. Returns whether they have risen.
  bool Sample(uint64_t lookups, uint64_t streamed, Clock::time_point now) {
    if (lookups == lookups_) return false;
    const Seconds gap = used_at_ ? now - *used_at_ : kLongestGap;
    rates_ = RatesAfter(gap);
    rates_.lookups += static_cast<double>(lookups - lookups_) * kPerSecond;
    rates_.streamed += static_cast<double>(streamed - streamed_) * kPerSecond;
    usual_gap_ = std::max(usual_gap_ * 0.85, gap < kLongestGap ? gap : Seconds(0));
    lookups_ = lookups;
    streamed_ = streamed;
    used_at_ = now;
    return true;
  }

  Traffic At(Clock::time_point now) const {
    if (!used_at_ || now - *used_at_ > std::max(4 * usual_gap_, kLeastPatience)) return {};
    const Traffic rates = RatesAfter(now - *used_at_);
    return rates.lookups < kLeastTraffic ? Traffic() : rates;
  }

 private:
  using Seconds = std::chrono::duration<double>;

  static constexpr Seconds kHalfLife{2};  // Of the average.
  static constexpr double kPerSecond = std::numbers::ln2 / kHalfLife.count();
  static constexpr Seconds kLeastPatience{0.2};
  static constexpr Seconds kLongestGap{10};  // After a longer one, the table starts afresh.

  Traffic RatesAfter(Seconds time) const {
    const double left = std::exp2(-time / kHalfLife);
    return {rates_.lookups * left, rates_.streamed * left};
  }

  uint64_t lookups_ = 0;
  uint64_t streamed_ = 0;
  std::optional<Clock::time_point> used_at_;
  Traffic rates_;         // As of `used_at_`.
  Seconds usual_gap_{0};  // The longest of late. It shrinks with each use.
};

}  // namespace lutd::engine
