// Threads that end by themselves.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace lutd {

// Thread-safe.
class Threads {
 public:
  ~Threads() { Join(); }

  // Returns false if the system has no more.
  bool Start(auto work) {
    const std::lock_guard lock(mutex_);
    const auto thread = running_.emplace(running_.end());
    try {
      *thread = std::jthread([this, thread, work = std::move(work)] {
        work();
        End(thread);
      });
      return true;
    } catch (const std::system_error&) {
      running_.erase(thread);
      return false;
    }
  }

  void Join() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return running_.empty(); });
    last_ended_ = {};
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return running_.size();
  }

 private:
  void End(std::list<std::jthread>::iterator thread) {
    std::jthread earlier;  // Joined without the lock.
    const std::lock_guard lock(mutex_);
    earlier = std::exchange(last_ended_, std::move(*thread));
    running_.erase(thread);
    ended_.notify_all();
  }

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable ended_;
  std::list<std::jthread> running_;
  std::jthread last_ended_;
};

}  // namespace lutd
