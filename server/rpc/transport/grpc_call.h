// Serves one gRPC call: admits it, runs its method, and reports how it ended.
#pragma once

#include "server/engine/engine.h"
#include "server/metrics/metrics.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/call.h"
#include "server/rpc/transport/failure_log.h"
#include "server/rpc/transport/grpc_stream.h"

namespace lutd::rpc {

// A method, with all that its calls need.
struct Endpoint {
  Method method;
  engine::Engine& engine;
  Admission& admission;
  metrics::RequestCounter count;
  FailureLog& log;
};

// Both return when the call has ended.
void ServeCall(const Endpoint& endpoint, GrpcStream& stream);
void RefuseUnknownMethod(Admission& admission, GrpcStream& stream);

}  // namespace lutd::rpc
