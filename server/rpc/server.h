// The gRPC server: the service, health and reflection, on any number of addresses.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/rpc/address.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace lutd {

class Server {
 public:
  // The caller has claimed the addresses. The engine must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Engine& engine,
                                                       std::vector<Address> addresses);
  ~Server();

  // With the real port where 0 was asked for.
  const std::vector<Address>& addresses() const { return addresses_; }

  // Turns health to NOT_SERVING, refuses new work, and returns when the calls under way have ended.
  // Those still open after `timeout` are cancelled.
  void Drain(std::chrono::milliseconds timeout);

 private:
  Server();

  std::vector<Address> addresses_;
  std::atomic<bool> draining_ = false;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace lutd
