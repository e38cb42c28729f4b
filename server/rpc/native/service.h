// lutd.v1.LutService: decodes, calls the engine, encodes.
#pragma once

#include <span>

#include "server/rpc/call.h"

namespace lutd::rpc {

// Its methods, and those of the Open Inference Protocol. Each service's are together.
std::span<const Method> AllMethods();

}  // namespace lutd::rpc
