// A bound on something that calls share, such as a number of calls or of bytes.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "server/engine/caller.h"

namespace lutd::rpc {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// A call that holds part of a quota while it waits for its client is evicted if another call needs
// that part. The oldest holder is never evicted, so that some work gets done however slow all
// clients are. Waiters are served newest first, since the older ones may all belong to one stalled
// client. Thread-safe.
class Quota {
 public:
  struct Options {
    std::string what;  // Completes the error message "no room for ...".
    uint64_t capacity;
    std::chrono::milliseconds max_wait;  // Of a call to Acquire.
    std::chrono::milliseconds grace;     // How long a holder may stall before it can be evicted.
    uint64_t grace_units_per_ms = UINT64_MAX;  // Holding this much earns 1 ms more of grace.
  };

  // What a quota knows of a call.
  class Holder {
   public:
    virtual ~Holder() = default;

    // Called from any thread, with the quota's mutex held. The holder must release its leases soon.
    virtual void Evict(const absl::Status& why) = 0;

    // When it began to wait for its client.
    std::atomic<Clock::time_point> waiting_since = kNever;
  };

  class Lease;

  explicit Quota(Options options) : options_(std::move(options)) {}

  // Fails with UNAVAILABLE if the amount is not free in time. An amount above the capacity counts
  // as the whole capacity.
  absl::StatusOr<std::unique_ptr<Lease>> Acquire(Holder& holder, uint64_t amount,
                                                 const engine::Caller& caller);

  uint64_t used() const;
  uint64_t waiting() const;

 private:
  struct Claim {
    Holder* holder;
    uint64_t amount;
    bool is_granted = false;
    bool is_evicted = false;
    std::condition_variable granted = {};
  };
  using Claims = std::list<Claim>;  // Oldest first.

  void GrantNewest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Evicts stalled holders if that frees enough. Returns whether enough will soon be free.
  bool EvictFor(uint64_t amount) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(Claims::iterator claim);

  const Options options_;
  mutable Mutex mutex_;
  Claims granted_ ABSL_GUARDED_BY(mutex_);
  Claims waiting_ ABSL_GUARDED_BY(mutex_);
  uint64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Gives its amount back when it is destroyed. Must outlive neither its quota nor its holder.
class Quota::Lease {
 public:
  Lease(Quota& quota, Claims::iterator claim) : quota_(quota), claim_(claim) {}
  Lease(const Lease&) = delete;
  ~Lease() { quota_.Release(claim_); }

 private:
  Quota& quota_;
  Claims::iterator claim_;
};

}  // namespace lutd::rpc
