#include "server/rpc/admission/reflection_interceptor.h"

#include <grpcpp/server_context.h>

#include <optional>
#include <string_view>

#include "server/rpc/admission/call_state.h"

namespace lutd::rpc {
namespace {

class ReflectionInterceptor final : public grpc::experimental::Interceptor {
 public:
  ReflectionInterceptor(Admission& admission, grpc::ServerContextBase& context)
      : admission_(admission), context_(context) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using enum grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) {
      CallState& state =
          state_.emplace(admission_, context_, [this] { return context_.IsCancelled(); });
      const absl::Status status = state.Admit(CallKind::kStream, Role::kLookup);
      status.ok() ? state.StartWait(CallState::Wait::kNone, /*is_idle=*/true) : state.Evict(status);
    }
    if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) state_.reset();
    batch->Proceed();
  }

 private:
  Admission& admission_;
  grpc::ServerContextBase& context_;
  std::optional<CallState> state_;
};

class ReflectionInterceptorFactory final
    : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit ReflectionInterceptorFactory(Admission& admission) : admission_(admission) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* info) override {
    const bool is_reflection = std::string_view(info->method()).starts_with("/grpc.reflection.");
    return is_reflection ? new ReflectionInterceptor(admission_, *info->server_context()) : nullptr;
  }

 private:
  Admission& admission_;
};

}  // namespace

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> InterceptReflection(
    Admission& admission) {
  return std::make_unique<ReflectionInterceptorFactory>(admission);
}

}  // namespace lutd::rpc
