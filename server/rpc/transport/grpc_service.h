// Serves methods over gRPC, on threads of its own.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "server/engine/engine.h"
#include "server/metrics/metrics.h"
#include "server/rpc/admission/gate.h"
#include "server/rpc/call.h"
#include "server/rpc/transport/crew.h"
#include "server/rpc/transport/grpc_call.h"
#include "server/rpc/transport/job_queue.h"

namespace lutd::rpc {

// One thread takes a call from the socket, waits for the kernel and sends the reply. gRPC's own
// synchronous and callback servers wake one or two others on the way. Uploads and streams go to
// a second crew, so that the thread whose core is warm stays with the lookups.
class GrpcService final : public grpc::Service {
 public:
  // The arguments must outlive it.
  GrpcService(std::span<const Method> methods, engine::Engine& engine, Gate& gate,
              metrics::Metrics& metrics);

  void AddTo(grpc::ServerBuilder& builder);
  void Start();  // After the server.
  void Stop();   // Likewise. Waits for the calls under way.

 private:
  struct Arrival;

  bool IsBrief(int method) const { return endpoints_[method].method.kind == Method::Kind::kBrief; }
  void Expect(int method);
  Crew::Job Look(bool may_sleep);

  std::vector<Endpoint> endpoints_;
  std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;
  std::vector<int> unexpected_;  // Methods for which gRPC must be asked for a call. The leader's.
  std::mutex mutex_;
  bool is_stopped_ = false;  // Guarded by `mutex_`.
  JobQueue long_calls_;
  Crew long_crew_;
  Crew crew_;
};

}  // namespace lutd::rpc
