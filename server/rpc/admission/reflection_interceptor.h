// Reflection is gRPC's own service. This takes its calls through the gate too.
#pragma once

#include <grpcpp/support/server_interceptor.h>

#include <memory>

#include "server/rpc/admission/gate.h"

namespace lutd::rpc {

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> MakeReflectionGuard(
    Gate& gate);

}  // namespace lutd::rpc
