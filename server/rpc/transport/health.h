// Serves grpc.health.v1.Health. gRPC's own implementation starts threads that sleep on the sockets,
// and every request would then have to wake one of them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <string>

#include "common/mutex.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace lutd::rpc {

// Its calls need no token, and count against no quota. Only the number of watches is bounded.
class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  explicit Health(uint32_t max_watches) : free_watches_(max_watches) {}

  // Reports NOT_SERVING from now on. Watches send that, and end.
  void StopServing() {
    const MutexLock lock(mutex_);
    is_serving_ = false;
    stopped_.notify_all();
  }

  grpc::Status Check(grpc::ServerContext* /*context*/, const Request* request,
                     Response* response) override {
    *response = Describe(*request);
    if (response->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::NOT_FOUND, "there is no such service"};
  }

  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override {
    MutexLock lock(mutex_);
    if (free_watches_ == 0) return {grpc::UNAVAILABLE, "no room for a watch (--max-connections)"};
    --free_watches_;
    lock.Unlock();

    const Response first = Describe(*request);
    writer->Write(first);
    for (bool is_over = false; !is_over && !context->IsCancelled();) {
      lock.Lock();
      if (is_serving_) stopped_.wait_for(lock, std::chrono::seconds(1));
      is_over = !is_serving_;
      lock.Unlock();
    }
    if (first.status() == Response::SERVING) writer->Write(Describe(*request));
    lock.Lock();
    ++free_watches_;
    return {grpc::UNAVAILABLE, "the daemon is shutting down"};
  }

 private:
  Response Describe(const Request& request) {
    const MutexLock lock(mutex_);
    Response response;
    response.set_status(is_serving_ ? Response::SERVING : Response::NOT_SERVING);
    if (const std::string& name = request.service();
        !name.empty() && name != "lutd.v1.LutService" && name != "inference.GRPCInferenceService") {
      response.set_status(Response::SERVICE_UNKNOWN);
    }
    return response;
  }

  Mutex mutex_;
  std::condition_variable stopped_;
  bool is_serving_ ABSL_GUARDED_BY(mutex_) = true;
  uint32_t free_watches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::rpc
