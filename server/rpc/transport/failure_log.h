// Logs failed calls, but not so often that a client could flood the log.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "common/mutex.h"

namespace lutd::rpc {

// Thread-safe.
class FailureLog {
 public:
  using Warn = std::function<void(const std::string& line)>;

  explicit FailureLog(Warn warn) : warn_(std::move(warn)) {}

  // Does nothing if a line with the same code was logged in the last ten seconds.
  void Add(absl::StatusCode code, const std::function<std::string()>& make_line) {
    MutexLock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (!warn_ || now < quiet_until_[code]) return;
    quiet_until_[code] = now + std::chrono::seconds(10);
    lock.Unlock();
    warn_(make_line());
  }

 private:
  const Warn warn_;
  Mutex mutex_;
  std::map<absl::StatusCode, std::chrono::steady_clock::time_point> quiet_until_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::rpc
