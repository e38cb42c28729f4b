// The requests that wait for their share of a resource.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/errors.h"
#include "common/mutex.h"
#include "server/engine/caller.h"

namespace lutd::engine {

// A request that finds enough free takes it at once, since a strict queue would put every request
// to sleep in turn. But nobody passes a request that has waited for a while, so small requests
// cannot starve a large one. The mutex that guards the resource guards the queue too.
class WaitQueue {
 public:
  // Waits on `changed` until `is_free()`, unless the caller gives up or it takes too long.
  absl::Status Await(MutexLock& lock, std::condition_variable& changed, const Caller& caller,
                     absl::FunctionRef<bool()> is_free, const char* for_what) {
    const char me = 0;  // Its address stands for this request.
    const auto may_go = [&] { return (overdue_.empty() || overdue_.front() == &me) && is_free(); };
    if (may_go()) return absl::OkStatus();

    const auto deadline = std::chrono::steady_clock::now() + kMaxQueueTime;
    absl::Status status;
    while (status.ok() && !changed.wait_for(lock, kOverdueAfter, may_go)) {
      if (std::ranges::count(overdue_, &me) == 0) overdue_.push_back(&me);
      status = caller.Check();
      if (std::chrono::steady_clock::now() > deadline) {
        status.Update(MakeError(ErrorReason::kBusy, "the daemon is busy: no room for ", for_what,
                                " after ", kMaxQueueTime.count(), " s"));
      }
    }
    if (std::erase(overdue_, &me) != 0) changed.notify_all();
    return status;
  }

 private:
  static constexpr std::chrono::milliseconds kOverdueAfter{10};

  std::vector<const char*> overdue_;  // Longest first.
};

}  // namespace lutd::engine
