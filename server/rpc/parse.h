// Parsing a request whose size on the wire says little about its size in memory.
#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>

#include "absl/status/status.h"

namespace lutd {

// Two bytes make an empty lookup, which takes fifty once it is parsed. So this comes first, and
// gives RESOURCE_EXHAUSTED for a message with far more parts than any valid request has.
absl::Status CheckParts(google::protobuf::io::ZeroCopyInputStream& bytes,
                        const google::protobuf::Message& type);

absl::Status Parse(google::protobuf::io::ZeroCopyInputStream& bytes,
                   google::protobuf::Message& message);

}  // namespace lutd
