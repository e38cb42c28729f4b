#include "server/rpc/transport/grpc_service.h"

#include <cstring>
#include <utility>

namespace lutd::rpc {
namespace {

// Calls that are refused need threads too, for a moment.
constexpr uint32_t kSpareThreads = 512;

}  // namespace

GrpcService::GrpcService(std::span<const Method> methods, engine::Engine& engine,
                         Admission& admission, metrics::Metrics& metrics, FailureLog& log)
    : admission_(admission),
      long_pool_(admission.bounds.calls + admission.bounds.streams + kSpareThreads),
      pool_(admission.bounds.calls + kSpareThreads) {
  for (const Method& method : methods) {
    const char* const name = std::strrchr(method.path, '/') + 1;
    endpoints_.emplace(method.path,
                       Endpoint{method, engine, admission, metrics.CounterFor(name), log});
  }
}

void GrpcService::AddTo(grpc::ServerBuilder& builder) {
  builder.RegisterAsyncGenericService(&service_);
  new_calls_ = builder.AddCompletionQueue();
}

void GrpcService::Start() {
  long_pool_.Start([this](bool may_sleep) { return long_calls_.Take(may_sleep); });
  pool_.Start([this](bool may_sleep) { return NextTask(may_sleep); });
}

void GrpcService::Stop() {
  {
    const MutexLock lock(mutex_);
    is_stopped_ = true;
    new_calls_->Shutdown();
  }
  pool_.Join();
  long_calls_.Add(nullptr);
  long_pool_.Join();
}

// Asks gRPC for the next call. The queue owns the stream until it gives it back as a tag.
void GrpcService::RequestCall() {
  const MutexLock lock(mutex_);
  if (is_stopped_) return;
  auto* const call = new GrpcStream(pool_);
  service_.RequestCall(&call->context, &call->stream, &call->queue, new_calls_.get(), call);
}

// The next call is requested only here, so that the work does not delay the reply to the last one.
ThreadPool::Task GrpcService::NextTask(bool may_sleep) {
  for (;;) {
    if (!std::exchange(is_call_requested_, true)) RequestCall();
    const std::optional<QueueEvent> event = NextEvent(*new_calls_, may_sleep);
    if (!event) return nullptr;
    const std::shared_ptr<GrpcStream> call(static_cast<GrpcStream*>(event->tag));
    if (!event->is_ok) continue;  // The server is shutting down.
    is_call_requested_ = false;

    const auto found = endpoints_.find(call->context.method());
    if (found == endpoints_.end()) return [this, call] { RefuseUnknownMethod(admission_, *call); };
    const Endpoint& endpoint = found->second;
    ThreadPool::Task task = [&endpoint, call] { ServeCall(endpoint, *call); };
    if (endpoint.method.kind == CallKind::kSingle) return task;
    call->MoveTo(long_pool_);
    long_calls_.Add(std::move(task));
  }
}

}  // namespace lutd::rpc
