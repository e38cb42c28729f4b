// The methods of lutd.v1.LutService that look up.
#pragma once

#include "absl/status/status.h"
#include "server/engine/engine.h"
#include "server/rpc/call.h"

namespace lutd {

absl::Status ServeLookup(Engine& engine, Call& call);
absl::Status ServeLookupStream(Engine& engine, Call& call);

}  // namespace lutd
