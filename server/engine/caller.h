// Whoever waits for a request's reply, and how a request waits for its share of a resource.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/errors.h"
#include "common/mutex.h"

namespace lutd::engine {

// How long a request waits for memory or tickets before it is told to try again.
inline constexpr std::chrono::seconds kMaxQueueTime{5};

struct Caller {
  // Whether the caller has cancelled, gone away or passed its deadline. May be empty.
  std::function<bool()> gave_up = nullptr;
  // Is told the size of the reply before the request takes any of the engine's memory. It may wait
  // until it has that much itself, or refuse. May be empty.
  std::function<absl::Status(uint64_t size_bytes)> expect_reply = nullptr;

  absl::Status Check() const {
    if (gave_up && gave_up()) return absl::CancelledError("the request was cancelled");
    return absl::OkStatus();
  }
};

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
