// Whoever waits for a request's reply.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace lutd {

// How long a request waits for room before it is told to try again.
inline constexpr std::chrono::seconds kMaxQueueTime{5};

struct Caller {
  // Whether the caller has cancelled, gone away or passed its deadline. May be empty.
  std::function<bool()> gave_up;

  absl::Status Check() const {
    if (gave_up && gave_up()) return absl::CancelledError("the request was cancelled");
    return absl::OkStatus();
  }

  // Waits on `changed` for `has_room()`, unless the caller gives up or it takes too long.
  absl::Status AwaitRoom(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
                         const auto& has_room, const char* for_what) const {
    if (has_room()) return absl::OkStatus();
    constexpr std::chrono::milliseconds kCheckEvery{10};
    const auto deadline = std::chrono::steady_clock::now() + kMaxQueueTime;
    while (!changed.wait_for(lock, kCheckEvery, has_room)) {
      if (absl::Status status = Check(); !status.ok()) return status;
      if (std::chrono::steady_clock::now() > deadline) {
        return absl::UnavailableError(absl::StrCat("the daemon is busy: no room for ", for_what,
                                                   " after ", kMaxQueueTime.count(), " s"));
      }
    }
    return absl::OkStatus();
  }
};

}  // namespace lutd
