// Keeps gRPC from shutting itself down.
#pragma once

#include <grpc/grpc.h>

#include <mutex>

namespace lutd {

// gRPC shuts down when its last channel or server goes. If a socket has been full not long before,
// that waits for a poll to time out, and so holds up a destructor for as much as ten seconds.
inline void KeepGrpcUntilExit() {
  static std::once_flag once;
  std::call_once(once, grpc_init);
}

}  // namespace lutd
