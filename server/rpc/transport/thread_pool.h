// A thread pool in which one thread at a time waits for a task, and then runs that task itself.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <utility>

#include "common/mutex.h"
#include "common/threads.h"

namespace lutd::rpc {

// The thread that waits for the next task is the leader, and the others are busy or idle. Waking a
// thread takes longer than serving a small request, and on a cold core its first few requests are
// several times slower. So the leader spins for a moment before it sleeps, and while tasks come one
// at a time it wakes nobody to lead during a task. Instead one idle thread, the standby, checks
// every millisecond, and takes the lead if a task has lasted that long. Thread-safe.
class ThreadPool {
 public:
  using Task = std::function<void()>;
  // Called by the leader for the next task. Without `may_sleep`, null means that there is none yet.
  // With it, null means that there will be no more.
  using TaskSource = std::function<Task(bool may_sleep)>;

  explicit ThreadPool(uint32_t max_threads) : max_threads_(max_threads) {}

  void Start(TaskSource source);
  // Makes another thread the leader if there is none. For a task that is about to take long.
  void EnsureLeader();
  // Returns when the source has no more tasks, and all have ended.
  void Join() { threads_.Join(); }

 private:
  enum class Leader : uint8_t { kNone, kWanted, kAwake, kAsleep, kDone };

  void Work();
  // Returns true when this thread is to lead, or false if it is to end.
  bool AwaitLead(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StandBy(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeLeader() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint32_t max_threads_;
  TaskSource source_;

  Mutex mutex_;
  std::condition_variable leader_wanted_;
  Leader leader_ ABSL_GUARDED_BY(mutex_) = Leader::kNone;
  uint64_t tasks_started_ ABSL_GUARDED_BY(mutex_) = 0;
  bool last_task_waited_ ABSL_GUARDED_BY(mutex_) = false;
  uint32_t idle_threads_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_standby_ ABSL_GUARDED_BY(mutex_) = false;

  Threads threads_;
};

// Passes tasks between pools. They wait only while the second has all its threads. Thread-safe.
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
