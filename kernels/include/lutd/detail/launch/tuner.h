// Chooses among the ways to run a lookup, by how long each has taken. Needs no CUDA.
//
// Which kernel is fastest depends on the GPU, on the batch, and on how skewed or smooth its indices
// are. No formula knew all that, so each way is tried. The losers are tried again now and then,
// since the indices may change in a manner that only they would notice.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace lutd::detail {

class Tuner {
 public:
  static constexpr uint32_t kMaxWays = 4;

  struct Turn {
    uint32_t way;
    bool is_timed;  // If so, pass its cost to Record, whenever that is known.
  };

  // Way 0 is the best guess. A loser waits so many turns at least for its next trial.
  explicit Tuner(uint32_t ways, uint32_t least_wait = kWinnerInterval)
      : count_(ways), least_wait_(least_wait) {}

  uint32_t best() const {
    const auto* const cheapest = std::ranges::min_element(ways_, {}, &Way::cost);
    return cheapest - ways_.data();
  }

  Turn Next() {
    // A way's first launch may meet cold caches, or have to load its kernel.
    for (uint32_t way = 0; way < count_; ++way) {
      if (ways_[way].trials < 2 && !ways_[way].is_pending) return Time(way);
    }
    const uint32_t winner = best();
    for (uint32_t way = 0; way < count_; ++way) {
      Way& each = ways_[way];
      const uint32_t interval = way == winner ? kWinnerInterval : IntervalOf(each, ways_[winner]);
      if (++each.waited >= interval && !each.is_pending) return Time(way);
    }
    return {winner, false};
  }

  void Record(uint32_t way, double cost) {
    Way& timed = ways_[way];
    timed.costs = {cost, timed.costs[0]};
    timed.is_pending = false;
  }

 private:
  static constexpr uint32_t kWinnerInterval = 16;

  struct Way {
    // Other work on the GPU can only add to a time, so one long time proves nothing.
    double cost() const { return std::min(costs[0], costs[1]); }

    std::array<double, 2> costs = {HUGE_VAL, HUGE_VAL};  // The last, and the one before.
    uint64_t trials = 0;
    uint32_t waited = 0;  // Turns since its last trial.
    bool is_pending = false;
  };

  // A loser's trials add about a hundredth to the time.
  uint32_t IntervalOf(const Way& loser, const Way& winner) const {
    const double excess = loser.cost() < 6 * winner.cost() ? loser.cost() / winner.cost() - 1 : 5;
    return least_wait_ + static_cast<uint32_t>(100 * excess);
  }

  Turn Time(uint32_t way) {
    ++ways_[way].trials;
    ways_[way].waited = 0;
    ways_[way].is_pending = true;
    return {way, true};
  }

  uint32_t count_;
  uint32_t least_wait_;
  std::array<Way, kMaxWays> ways_;
};

}  // namespace lutd::detail
