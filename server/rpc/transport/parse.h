// Parsing a request whose size on the wire says little about its size in memory.
#pragma once

#include <google/protobuf/message.h>

#include "absl/status/status.h"
#include "common/rope.h"
#include "proto/convert/payloads.h"

namespace lutd::rpc {

// Two bytes make an empty lookup, which takes fifty once it is parsed. So a message with far more
// parts than any valid request has is RESOURCE_EXHAUSTED. `payloads` may be null.
absl::Status ParseRequest(Rope wire, google::protobuf::Message& request,
                          convert::Payloads* payloads);

}  // namespace lutd::rpc
