// The methods that the daemon serves. Each decodes its requests, calls the engine, and encodes.
#pragma once

#include <vector>

#include "server/rpc/call.h"

namespace lutd::rpc {

// inference.GRPCInferenceService, the Open Inference Protocol: each table is a model that gathers.
std::vector<Method> InferenceMethods();
// lutd.v1.LutService.
std::vector<Method> NativeMethods();

// The fuzzer's seeds depend on the order.
inline std::vector<Method> AllMethods() {
  std::vector<Method> methods = InferenceMethods();
  for (const Method& method : NativeMethods()) methods.push_back(method);
  return methods;
}

}  // namespace lutd::rpc
