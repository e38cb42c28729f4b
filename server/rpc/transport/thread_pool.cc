#include "server/rpc/transport/thread_pool.h"

#include <chrono>
#include <thread>
#include <utility>

#include "common/macros.h"

namespace lutd::rpc {
namespace {

using std::chrono::steady_clock;

// Long enough for a client in Python to come back with its next call.
constexpr std::chrono::milliseconds kSpinTime{1};
constexpr std::chrono::milliseconds kStandbyInterval{1};
// After this time an idle thread ends, unless it is the only one.
constexpr std::chrono::seconds kMaxIdleTime{10};

}  // namespace

void ThreadPool::Start(TaskSource source) {
  source_ = std::move(source);
  EnsureLeader();
  LUTD_CHECK(threads_.size() != 0);  // Without a first thread, no task would ever run.
}

void ThreadPool::EnsureLeader() {
  const MutexLock lock(mutex_);
  if (leader_ == Leader::kNone) WakeLeader();
}

// Wakes an idle thread, or starts one. Failing both, the next thread to finish a task leads.
void ThreadPool::WakeLeader() {
  if (idle_threads_ != 0) {
    leader_wanted_.notify_one();
  } else if (threads_.size() >= max_threads_ || !threads_.Start([this] { Work(); })) {
    return;
  }
  leader_ = Leader::kWanted;
}

void ThreadPool::Work() {
  for (MutexLock lock(mutex_); AwaitLead(lock); lock.Lock()) {
    leader_ = Leader::kAwake;
    lock.Unlock();
    Task task = source_(/*may_sleep=*/false);
    const bool has_waited = task != nullptr;
    const auto spin_end = steady_clock::now() + kSpinTime;
    while (!task && steady_clock::now() < spin_end) {
      std::this_thread::yield();
      task = source_(/*may_sleep=*/false);
    }
    lock.Lock();
    if (!task) {
      leader_ = Leader::kAsleep;
      lock.Unlock();
      task = source_(/*may_sleep=*/true);
      lock.Lock();
    }
    if (!task) {
      leader_ = Leader::kDone;
      leader_wanted_.notify_all();
      return;
    }
    leader_ = Leader::kNone;
    ++tasks_started_;
    // If two tasks in a row had to wait for a leader, they come too fast for one thread.
    const bool is_behind = std::exchange(last_task_waited_, has_waited) && has_waited;
    if (is_behind || !has_standby_) WakeLeader();
    lock.Unlock();
    std::exchange(task, nullptr)();
  }
}

// A thread that comes back from a task leads if nobody does. An idle one leads only when wanted.
bool ThreadPool::AwaitLead(MutexLock& lock) {
  if (leader_ == Leader::kNone) return true;
  ++idle_threads_;
  bool is_idle_too_long = false;
  while (leader_ != Leader::kWanted && leader_ != Leader::kDone && !is_idle_too_long) {
    if (leader_ != Leader::kAsleep && !has_standby_) {
      StandBy(lock);
    } else {
      is_idle_too_long = leader_wanted_.wait_for(lock, kMaxIdleTime) == std::cv_status::timeout &&
                         idle_threads_ > 1;
    }
  }
  --idle_threads_;
  return leader_ == Leader::kWanted;
}

// Takes the lead only if one task has run for the whole interval. A newer one will likely end soon.
void ThreadPool::StandBy(MutexLock& lock) {
  has_standby_ = true;
  const uint64_t started_before = tasks_started_;
  leader_wanted_.wait_for(lock, kStandbyInterval);
  if (leader_ == Leader::kNone && tasks_started_ == started_before) leader_ = Leader::kWanted;
  has_standby_ = false;
}

}  // namespace lutd::rpc
