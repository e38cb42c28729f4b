// Threads that take turns at waiting for work. The one that finds some does it itself.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

#include "common/threads.h"

namespace lutd::rpc {

// Waking a thread takes longer than serving a small request, and on a cold core its first few take
// several times as long. So the *leader* stays awake for a moment after each job, and while jobs
// come one at a time it wakes nobody to take its place. A *deputy* looks in every millisecond, and
// leads if the place has stayed empty. Thread-safe.
class Crew {
 public:
  using Job = std::function<void()>;
  // The leader's look for work. It gives no job if there is none yet, or, if it may sleep, once
  // there will be no more.
  using Look = std::function<Job(bool may_sleep)>;

  explicit Crew(uint32_t max_threads) : max_threads_(max_threads) {}

  void Start(Look look);
  // For a job that will take long: has another thread lead, if none does.
  void Relieve();
  // Returns when there is no more work, and all jobs have ended.
  void Join() { threads_.Join(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void Work();
  bool AwaitLead(Lock& lock);  // Returns false if the thread is to end.
  void Deputize(Lock& lock);
  void Promote();  // Under the lock.

  const uint32_t max_threads_;
  Look look_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable vacant_;
  enum class Leader : uint8_t { kNone, kCalled, kAwake, kAsleep, kDone } leader_ = Leader::kNone;
  uint64_t jobs_ = 0;  // Ever begun.
  bool last_job_waited_ = false;
  uint32_t followers_ = 0;
  bool has_deputy_ = false;

  Threads threads_;
};

}  // namespace lutd::rpc
