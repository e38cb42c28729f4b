// Serves methods through gRPC's generic service, on threads of its own.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>

#include <map>
#include <memory>
#include <span>
#include <string_view>

#include "common/mutex.h"
#include "server/engine/engine.h"
#include "server/metrics/metrics.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/call.h"
#include "server/rpc/transport/grpc_call.h"
#include "server/rpc/transport/task_queue.h"
#include "server/rpc/transport/thread_pool.h"

namespace lutd::rpc {

// One thread takes a call from the socket, waits for the kernel and sends the reply. gRPC's own
// synchronous and callback servers wake one or two others on the way. Uploads and streams go to
// a second pool, so that the thread whose core is warm stays with the lookups.
class GrpcService {
 public:
  // The references must outlive it.
  GrpcService(std::span<const Method> methods, engine::Engine& engine, Admission& admission,
              metrics::Metrics& metrics, FailureLog& log);

  void AddTo(grpc::ServerBuilder& builder);
  void Start();  // After the server has started.
  void Stop();   // After the server has shut down. Waits for the calls under way.

 private:
  void RequestCall();
  ThreadPool::Task NextTask(bool may_sleep);

  Admission& admission_;
  std::map<std::string_view, Endpoint> endpoints_;  // By path.
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> new_calls_;
  bool is_call_requested_ = false;  // Only the leader of `pool_` uses it.
  Mutex mutex_;
  bool is_stopped_ ABSL_GUARDED_BY(mutex_) = false;
  TaskQueue long_calls_;
  ThreadPool long_pool_;
  ThreadPool pool_;
};

}  // namespace lutd::rpc
