// The channels and lanes that a Client's copies share.
#pragma once

#include <grpcpp/channel.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/floor.h"
#include "client/lane/session.h"
#include "client/spare_queues.h"
#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"

namespace lutd {

class Connection {
 public:
  // This many pieces of a batch are under way at once, each on a connection of its own.
  static constexpr size_t kChannels = 4;

  Connection(const std::string& address, const ClientOptions& options);

  absl::StatusOr<std::shared_ptr<grpc::Channel>> channel(size_t number) const;

 private:
  friend class ClientCall;
  std::shared_ptr<lane::Session> session() const;  // Null if none is open.

  const ClientOptions options_;
  const std::string socket_path_;  // Empty unless the address is `unix:`.
  const bool names_replicas_;
  // Each connects when it is first used.
  const absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> channels_;
  std::unique_ptr<v1::LutService::Stub> stub_;
  mutable SpareQueues queues_;
  mutable std::atomic<bool> has_had_an_answer_ = false;
  mutable Floor floor_;  // Stays at 0 unless the address names replicas.

  mutable std::timed_mutex opening_mutex_;  // Held while a session is opened. Guards the next.
  mutable lane::Link::Deadline open_again_at_ = {};
  mutable std::mutex session_mutex_;
  mutable std::shared_ptr<lane::Session> session_;
};

}  // namespace lutd
