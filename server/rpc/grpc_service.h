// Serves methods over gRPC, each call through the gate.
#pragma once

#include <memory>
#include <span>

#include "server/engine/engine.h"
#include "server/rpc/call.h"
#include "server/rpc/gate.h"
#include "server/rpc/metrics.h"

namespace grpc {
class Service;
namespace experimental {
class ServerInterceptorFactoryInterface;
}
}  // namespace grpc

namespace lutd {

// The arguments must outlive the result.
std::unique_ptr<grpc::Service> MakeGrpcService(std::span<const Method> methods, Engine& engine,
                                               Gate& gate, Metrics& metrics);

// Reflection is gRPC's own service. This takes its calls through the gate too.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> MakeReflectionGuard(
    Gate& gate);

}  // namespace lutd
