// Takes one gRPC call through the gate, and to its method.
#pragma once

#include "server/engine/engine.h"
#include "server/request_counter.h"
#include "server/rpc/call.h"
#include "server/rpc/gate.h"
#include "server/rpc/grpc_stream.h"

namespace lutd {

struct Endpoint {
  const Method& method;
  Engine& engine;
  Gate& gate;
  RequestCounter count;
};

// Returns when the call has ended.
void ServeCall(const Endpoint& endpoint, GrpcStream& stream);

}  // namespace lutd
