// The channels and lanes that a Client's copies share.
#pragma once

#include <grpcpp/channel.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "client/grpc/min_generation.h"
#include "client/grpc/queue_pool.h"
#include "client/lane/session.h"
#include "common/mutex.h"
#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"

namespace lutd::client {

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
