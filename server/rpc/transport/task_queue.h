// Jobs that one crew passes to another.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "server/rpc/transport/crew.h"

namespace lutd::rpc {

// Jobs wait here only while their crew is at its limit on threads. Thread-safe.
class JobQueue {
 public:
  // An empty job is the end.
  void Add(Crew::Job job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    added_.notify_one();
  }

  // Serves as a `Crew::Look`.
  Crew::Job Take(bool may_sleep) {
    std::unique_lock lock(mutex_);
    if (may_sleep) added_.wait(lock, [this] { return !jobs_.empty(); });
    if (jobs_.empty() || !jobs_.front()) return nullptr;
    Crew::Job job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<Crew::Job> jobs_;
};

}  // namespace lutd::rpc
