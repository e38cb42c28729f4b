// grpc.health.v1.Health. gRPC's own brings threads that would sleep on the sockets, and that every
// request would then have to wake.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "grpc/health/v1/health.grpc.pb.h"

namespace lutd::rpc {

// Needs no token, and no room in the gate.
class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  explicit Health(uint32_t max_watches) : free_watches_(max_watches) {}

  // For good. Watches hear of it, and end.
  void StopServing();

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

 private:
  Response Describe(const Request& request);

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable stopped_;
  bool is_serving_ = true;
  uint32_t free_watches_;
};

}  // namespace lutd::rpc
