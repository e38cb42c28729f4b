// Tasks that one thread pool passes to another.
#pragma once

#include <condition_variable>
#include <deque>
#include <utility>

#include "common/mutex.h"
#include "server/rpc/transport/thread_pool.h"

namespace lutd::rpc {

// Tasks wait here only while their pool is at its limit on threads. Thread-safe.
class TaskQueue {
 public:
  // A null task marks the end.
  void Add(ThreadPool::Task task) {
    const MutexLock lock(mutex_);
    tasks_.push_back(std::move(task));
    added_.notify_one();
  }

  // Serves as a `ThreadPool::TaskSource`.
  ThreadPool::Task Take(bool may_sleep) {
    MutexLock lock(mutex_);
    while (may_sleep && tasks_.empty()) added_.wait(lock);
    if (tasks_.empty() || !tasks_.front()) return nullptr;
    ThreadPool::Task task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

 private:
  Mutex mutex_;
  std::condition_variable added_;
  std::deque<ThreadPool::Task> tasks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::rpc
