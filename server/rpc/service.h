// lutd.v1.LutService: decodes, calls the engine, encodes.
#pragma once

#include <span>

#include "server/rpc/call.h"

namespace lutd {

std::span<const Method> LutServiceMethods();

}  // namespace lutd
