// Applies admission control to the calls of reflection, which gRPC serves by itself.
#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <optional>
#include <string_view>

#include "server/rpc/admission/call_state.h"

namespace lutd::rpc {

// One for each call.
class ReflectionInterceptor final : public grpc::experimental::Interceptor {
 public:
  class Factory final : public grpc::experimental::ServerInterceptorFactoryInterface {
   public:
    explicit Factory(Admission& admission) : admission_(admission) {}

    Interceptor* CreateServerInterceptor(grpc::experimental::ServerRpcInfo* info) override {
      if (!std::string_view(info->method()).starts_with("/grpc.reflection.")) return nullptr;
      // A method that gRPC lacks goes to the generic service, which refuses it as unknown.
      grpc::ServerContextBase* const context = info->server_context();
      if (dynamic_cast<grpc::GenericServerContext*>(context) != nullptr) return nullptr;
      return new ReflectionInterceptor(admission_, *context);
    }

   private:
    Admission& admission_;
  };

  ReflectionInterceptor(Admission& admission, grpc::ServerContextBase& context)
      : admission_(admission), context_(context) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using enum grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) {
      state_.emplace(admission_, context_, [this] { return context_.IsCancelled(); });
      const absl::Status status = state_->Admit(CallKind::kStream, Role::kLookup);
      status.ok() ? state_->StartWait(CallState::Wait::kNone, /*is_idle=*/true)
                  : state_->Evict(status);
    }
    if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) state_.reset();
    batch->Proceed();
  }

 private:
  Admission& admission_;
  grpc::ServerContextBase& context_;
  std::optional<CallState> state_;
};

}  // namespace lutd::rpc
