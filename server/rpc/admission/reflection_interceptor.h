// Applies admission control to the calls of reflection, which gRPC serves by itself.
#pragma once

#include <grpcpp/support/server_interceptor.h>

#include <memory>

#include "server/rpc/admission/admission.h"

namespace lutd::rpc {

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> InterceptReflection(
    Admission& admission);

}  // namespace lutd::rpc
