// The methods of lutd.v1.LutService that look up.
#pragma once

#include "absl/status/status.h"
#include "server/engine/engine.h"
#include "server/rpc/call.h"

namespace lutd::rpc {

absl::Status ServeLookup(engine::Engine& engine, Call& call);
absl::Status ServeLookupStream(engine::Engine& engine, Call& call);

}  // namespace lutd::rpc
