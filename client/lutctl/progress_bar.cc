#include "client/lutctl/progress_bar.h"

#include <unistd.h>

#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/lutctl/reports.h"
#include "common/sizes.h"

namespace lutd::lutctl {
namespace {

constexpr uint64_t kLongBytes = 64 * kMiB;  // A smaller transfer gets a bar only if it proves slow.
constexpr std::chrono::milliseconds kSlow{500};
constexpr std::chrono::milliseconds kRedraw{100};
constexpr size_t kWidth = 30;
constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar() : at_terminal_(isatty(STDERR_FILENO) == 1) {}

void ProgressBar::Update(uint64_t done_bytes, uint64_t total_bytes) {
  if (!at_terminal_ || done_bytes >= total_bytes) {
    Erase();
    return;
  }
  const Clock::time_point now = Clock::now();
  if (!std::exchange(started_, true)) next_draw_ = total_bytes >= kLongBytes ? now : now + kSlow;
  if (now < next_draw_) return;
  next_draw_ = now + kRedraw;
  visible_ = true;
  std::string bar(done_bytes * kWidth / total_bytes, '#');
  bar.resize(kWidth, ' ');
  std::cerr << absl::StrFormat("%s[%s] %2d%%  %s of %s", kEraseLine, bar,
                               done_bytes * 100 / total_bytes, FormatSize(done_bytes),
                               FormatSize(total_bytes));
}

void ProgressBar::Erase() {
  if (std::exchange(visible_, false)) std::cerr << kEraseLine;
}

}  // namespace lutd::lutctl
