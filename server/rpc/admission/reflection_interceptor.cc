#include "server/rpc/admission/reflection_guard.h"

#include <grpcpp/server_context.h>

#include <optional>
#include <string_view>

#include "server/rpc/admission/visit.h"

namespace lutd::rpc {
namespace {

class ReflectionCall final : public grpc::experimental::Interceptor {
 public:
  ReflectionCall(Gate& gate, grpc::ServerContextBase& context) : gate_(gate), context_(context) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using enum grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) {
      Visit& visit = visit_.emplace(gate_, context_, [this] { return context_.IsCancelled(); });
      const absl::Status status = visit.Admit(Method::Kind::kStream, Role::kLookup);
      status.ok() ? visit.StartWait(Visit::Wait::kNone, /*is_idle=*/true) : visit.Evict(status);
    }
    if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) visit_.reset();
    batch->Proceed();
  }

 private:
  Gate& gate_;
  grpc::ServerContextBase& context_;
  std::optional<Visit> visit_;
};

class ReflectionGuard final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit ReflectionGuard(Gate& gate) : gate_(gate) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* info) override {
    const bool is_reflection = std::string_view(info->method()).starts_with("/grpc.reflection.");
    return is_reflection ? new ReflectionCall(gate_, *info->server_context()) : nullptr;
  }

 private:
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> MakeReflectionGuard(
    Gate& gate) {
  return std::make_unique<ReflectionGuard>(gate);
}

}  // namespace lutd::rpc
