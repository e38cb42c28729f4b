#include "server/rpc/transport/health.h"

#include <chrono>

namespace lutd::rpc {

void Health::StopServing() {
  const MutexLock lock(mutex_);
  is_serving_ = false;
  stopped_.notify_all();
}

Health::Response Health::Describe(const Request& request) {
  const MutexLock lock(mutex_);
  Response response;
  response.set_status(is_serving_ ? Response::SERVING : Response::NOT_SERVING);
  if (const std::string& name = request.service();
      !name.empty() && name != "lutd.v1.LutService" && name != "inference.GRPCInferenceService") {
    response.set_status(Response::SERVICE_UNKNOWN);
  }
  return response;
}

grpc::Status Health::Check(grpc::ServerContext* /*context*/, const Request* request,
                           Response* response) {
  *response = Describe(*request);
  if (response->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
  return {grpc::NOT_FOUND, "there is no such service"};
}

grpc::Status Health::Watch(grpc::ServerContext* context, const Request* request,
                           grpc::ServerWriter<Response>* writer) {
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

}  // namespace lutd::rpc
