// The bar that lutctl draws during a long transfer.
#pragma once

#include <chrono>
#include <cstdint>

namespace lutd::lutctl {

// Draws on standard error, and only if that is a terminal.
class ProgressBar {
 public:
  ProgressBar();

  // Erases the bar once all is done.
  void Update(uint64_t done_bytes, uint64_t total_bytes);
  void Erase();

 private:
  using Clock = std::chrono::steady_clock;

  const bool at_terminal_;
  bool started_ = false;
  bool visible_ = false;
  Clock::time_point next_draw_;
};

}  // namespace lutd::lutctl
