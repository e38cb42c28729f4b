// Takes one gRPC call through the gate, and to its method.
#pragma once

#include "server/engine/engine.h"
#include "server/metrics/request_counter.h"
#include "server/rpc/admission/gate.h"
#include "server/rpc/call.h"
#include "server/rpc/transport/grpc_stream.h"

namespace lutd::rpc {

struct Endpoint {
  const Method& method;
  engine::Engine& engine;
  Gate& gate;
  metrics::RequestCounter count;
};

// Returns when the call has ended.
void ServeCall(const Endpoint& endpoint, GrpcStream& stream);

}  // namespace lutd::rpc
