// Connects lanes to the daemon, and notices when it is frozen, as gRPC's pings do.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/file_descriptor.h"
#include "common/mutex.h"
#include "proto/lane/link.h"

namespace lutd::lane::client {

// Opens a socket to the daemon, which knows it for a lane by its name.
absl::StatusOr<FileDescriptor> Dial(const std::string& path);

// A ping is a new lane on which the client sends nothing, and the daemon answers by closing it.
// That waits for no request, so a busy daemon answers too. A session's lanes share one Keepalive:
// once a ping is overdue, all their waits fail until it is answered. Thread-safe.
class Keepalive {
 public:
  struct Times {
    std::chrono::milliseconds quiet;   // Of a wait, before a ping is sent.
    std::chrono::milliseconds answer;  // For the daemon.
  };
  // The same as on the client's gRPC channels.
  static constexpr Times kUsualTimes{std::chrono::seconds(30), std::chrono::seconds(20)};
  static inline Times times = kUsualTimes;  // Tests shorten them before they make a client.

  // If set, each Check calls it first, and its error ends the wait. Python handles Ctrl-C in it.
  static inline absl::Status (*interruption)() = nullptr;
  // Likewise, a stop ends this thread's waits. It is for a thread that works for another's call.
  static inline thread_local std::stop_token stop;

  explicit Keepalive(std::string path) : path_(std::move(path)) {}

  void SetTimes(Times shorter) {  // For tests.
    const MutexLock lock(mutex_);
    times_ = shorter;
  }

  // To be called at intervals during a wait. Gives UNAVAILABLE if the daemon counts as frozen.
  absl::Status Check(Link::Clock::time_point waiting_since);
  // The same before a request, where it only reads a flag unless the last Check has failed.
  absl::Status CheckIfOverdue() {
    return is_overdue_ ? Check(Link::Clock::now()) : absl::OkStatus();
  }
  bool is_overdue() const { return is_overdue_; }

 private:
  // Sends the ping, unless it is under way.
  bool IsAnswered() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string path_;
  std::atomic<bool> is_overdue_ = false;

  Mutex mutex_;
  Times times_ ABSL_GUARDED_BY(mutex_) = times;
  std::optional<Link> ping_ ABSL_GUARDED_BY(mutex_);
  Link::Deadline due_ ABSL_GUARDED_BY(mutex_) = Link::kNever;  // Unless an answer is awaited.
  Link::Clock::time_point answered_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::lane::client
