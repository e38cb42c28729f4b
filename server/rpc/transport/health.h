// Serves grpc.health.v1.Health. gRPC's own implementation starts threads that sleep on the sockets,
// and every request would then have to wake one of them.
#pragma once

#include <condition_variable>
#include <cstdint>

#include "common/mutex.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace lutd::rpc {

// Its calls need no token, and count against no quota but their own number of watches.
class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  explicit Health(uint32_t max_watches) : free_watches_(max_watches) {}

  // Reports NOT_SERVING from now on. Watches send that, and end.
  void StopServing();

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

 private:
  Response Describe(const Request& request);

  Mutex mutex_;
  std::condition_variable stopped_;
  bool is_serving_ ABSL_GUARDED_BY(mutex_) = true;
  uint32_t free_watches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::rpc
