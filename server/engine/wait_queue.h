// The requests that wait for room in something that they share.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "server/engine/caller.h"

namespace lutd::engine {

// Whoever finds room takes it, since a strict queue would put every request to sleep in turn. But
// nobody passes a request that has waited a while, so small requests cannot starve a large one.
// Guarded by the mutex that guards the room.
class WaitQueue {
 public:
  // Waits on `changed` for `has_room()`, unless the caller gives up or it takes too long.
  absl::Status AwaitRoom(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
                         const Caller& caller, const auto& has_room, const char* for_what) {
    const char me = 0;  // Only its address matters.
    const auto may_go = [&] { return (overdue_.empty() || overdue_.front() == &me) && has_room(); };
    if (may_go()) return absl::OkStatus();

    const auto deadline = std::chrono::steady_clock::now() + kMaxQueueTime;
    absl::Status status;
    while (status.ok() && !changed.wait_for(lock, kPatience, may_go)) {
      if (std::ranges::count(overdue_, &me) == 0) overdue_.push_back(&me);
      status = caller.Check();
      if (std::chrono::steady_clock::now() > deadline) {
        status.Update(absl::UnavailableError(absl::StrCat(
            "the daemon is busy: no room for ", for_what, " after ", kMaxQueueTime.count(), " s")));
      }
    }
    if (std::erase(overdue_, &me) != 0) changed.notify_all();
    return status;
  }

 private:
  static constexpr std::chrono::milliseconds kPatience{10};

  std::vector<const char*> overdue_;  // In the order in which they became so.
};

}  // namespace lutd::engine
