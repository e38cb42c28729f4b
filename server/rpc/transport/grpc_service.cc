#include "server/rpc/transport/grpc_service.h"

#include <grpcpp/impl/rpc_service_method.h>

#include <cstring>
#include <utility>

namespace lutd::rpc {
namespace {

// Calls that are refused need threads too, for a moment.
constexpr uint32_t kSpareThreads = 512;

}  // namespace

struct GrpcService::Arrival {
  Arrival(int method, Crew& crew) : method(method), stream(crew) {}

  int method;
  GrpcStream stream;
};

GrpcService::GrpcService(std::span<const Method> methods, engine::Engine& engine, Gate& gate,
                         metrics::Metrics& metrics)
    : long_crew_(gate.bounds.calls + gate.bounds.streams + kSpareThreads),
      crew_(gate.bounds.calls + kSpareThreads) {
  for (const Method& method : methods) {
    const auto number = static_cast<int>(endpoints_.size());
    endpoints_.push_back(
        {method, engine, gate, metrics.CounterFor(std::strrchr(method.path, '/') + 1)});
    AddMethod(new grpc::internal::RpcServiceMethod(
        method.path, grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRaw(number);
    unexpected_.push_back(number);
  }
}

void GrpcService::AddTo(grpc::ServerBuilder& builder) {
  builder.RegisterService(this);
  arrivals_ = builder.AddCompletionQueue();
}

void GrpcService::Start() {
  long_crew_.Start([this](bool may_sleep) { return long_calls_.Take(may_sleep); });
  crew_.Start([this](bool may_sleep) { return Look(may_sleep); });
}

void GrpcService::Stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    arrivals_->Shutdown();
  }
  crew_.Join();
  long_calls_.Add(nullptr);
  long_crew_.Join();
}

void GrpcService::Expect(int method) {
  const std::lock_guard lock(mutex_);
  if (is_stopped_) return;
  auto* const arrival =
      new Arrival(method, IsBrief(method) ? crew_ : long_crew_);  // The queue owns it.
  GrpcStream& call = arrival->stream;
  RequestAsyncBidiStreaming(method, &call.context, &call.stream, &call.queue, arrivals_.get(),
                            arrival);
}

// Room for the next call is made here, and so not between a request and its reply.
Crew::Job GrpcService::Look(bool may_sleep) {
  for (;;) {
    for (; !unexpected_.empty(); unexpected_.pop_back()) Expect(unexpected_.back());
    const std::optional<QueueEvent> event = NextEvent(*arrivals_, may_sleep);
    if (!event) return nullptr;
    const std::shared_ptr<Arrival> arrival(static_cast<Arrival*>(event->tag));
    if (!event->is_ok) continue;  // The server is shutting down.
    unexpected_.push_back(arrival->method);
    Crew::Job job = [this, arrival] { ServeCall(endpoints_[arrival->method], arrival->stream); };
    if (IsBrief(arrival->method)) return job;
    long_calls_.Add(std::move(job));
  }
}

}  // namespace lutd::rpc
