// The channels and lanes that a Client's copies share.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "client/grpc/min_generation.h"
#include "client/lane/session.h"
#include "common/mutex.h"
#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"

namespace lutd::client {

// Reuses completion queues, since making one takes a twentieth of a small call's time. Thread-safe.
class QueuePool {
 public:
  struct GiveBack {
    void operator()(grpc::CompletionQueue* queue) const {
      const MutexLock lock(pool->mutex_);
      pool->queues_.emplace_back(queue);
    }
    QueuePool* pool;
  };
  using Loan = std::unique_ptr<grpc::CompletionQueue, GiveBack>;  // Drain it before it goes back.

  Loan Borrow() {
    const MutexLock lock(mutex_);
    if (queues_.empty()) return {new grpc::CompletionQueue, {this}};
    Loan loan(queues_.back().release(), {this});
    queues_.pop_back();
    return loan;
  }

 private:
  Mutex mutex_;
  std::vector<std::unique_ptr<grpc::CompletionQueue>> queues_ ABSL_GUARDED_BY(mutex_);
};

class Connection {
 public:
  // This many pieces of a batch are in flight at once, each on a TCP connection of its own.
  static constexpr size_t kChannels = 4;

  Connection(const std::string& address, const ClientOptions& options);

  absl::StatusOr<std::shared_ptr<grpc::Channel>> channel(size_t number) const;

 private:
  friend class Call;
  std::shared_ptr<lane::client::Session> session() const;  // Null if none is open.

  const ClientOptions options_;
  const std::string socket_path_;  // Empty unless the address is `unix:`.
  const bool names_replicas_;
  // Each connects when it is first used. An error, such as a bad token, fails every call.
  const absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> channels_;
  std::unique_ptr<v1::LutService::Stub> stub_;
  mutable QueuePool queues_;
  mutable std::atomic<bool> has_reached_daemon_ = false;
  mutable MinGenerationTracker min_generation_;  // Stays at 0 unless the address names replicas.

  mutable lane::client::TimedMutex opening_mutex_;  // Held while a session is opened.
  mutable lane::Link::Deadline open_again_at_ ABSL_GUARDED_BY(opening_mutex_) = {};
  mutable Mutex session_mutex_;
  mutable std::shared_ptr<lane::client::Session> session_ ABSL_GUARDED_BY(session_mutex_);
};

}  // namespace lutd::client

struct lutd::Client::Impl : lutd::client::Connection {
  using Connection::Connection;
};
