// The bar that lutctl draws during a long transfer.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/lutctl/reports.h"
#include "common/sizes.h"

namespace lutd::lutctl {

// Draws on standard error, and only if that is a terminal. Erases itself once all is done.
class ProgressBar {
 public:
  ~ProgressBar() { Erase(); }

  void Update(uint64_t done_bytes, uint64_t total_bytes) {
    if (!at_terminal_ || done_bytes >= total_bytes) {
      Erase();
      return;
    }
    const Clock::time_point now = Clock::now();
    if (!next_draw_) next_draw_ = total_bytes >= kLongBytes ? now : now + kSlow;
    if (now < *next_draw_) return;
    next_draw_ = now + kRedraw;
    visible_ = true;
    const std::string bar(done_bytes * kWidth / total_bytes, '#');
    std::cerr << absl::StrFormat("%s[%-*s] %2d%%  %s of %s", kEraseLine, kWidth, bar,
                                 done_bytes * 100 / total_bytes, FormatSize(done_bytes),
                                 FormatSize(total_bytes));
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr uint64_t kLongBytes = 64 * kMiB;  // Less gets a bar only if it proves slow.
  static constexpr std::chrono::milliseconds kSlow{500};
  static constexpr std::chrono::milliseconds kRedraw{100};
  static constexpr int kWidth = 30;
  static constexpr const char* kEraseLine = "\r\033[K";

  void Erase() {
    if (std::exchange(visible_, false)) std::cerr << kEraseLine;
  }

  const bool at_terminal_ = isatty(STDERR_FILENO) == 1;
  bool visible_ = false;
  std::optional<Clock::time_point> next_draw_;
};

}  // namespace lutd::lutctl
