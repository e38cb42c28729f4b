// inference.GRPCInferenceService, the Open Inference Protocol: each table is a model that gathers.
#pragma once

#include <span>

#include "server/rpc/call.h"

namespace lutd::rpc {

std::span<const Method> InferenceMethods();

}  // namespace lutd::rpc
