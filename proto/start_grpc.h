// Starts gRPC, in a way that avoids two of its faults.
#pragma once

#include <grpc/grpc.h>

#include <mutex>

#include "absl/base/internal/sysinfo.h"

namespace lutd {

// Call this before making a channel or a server.
inline void StartGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Abseil reads these from /sys when a mutex is first contended. gRPC 1.51 takes a mutex between
    // connect() and its look at errno, so a file that is missing there can fail a good connection.
    absl::base_internal::NumCPUs();
    absl::base_internal::NominalCPUFrequency();
    // Never undone. Shutting down waits for a poll to time out if a socket has been full, and so
    // would hold up the destructor of the last channel or server for as much as ten seconds.
    grpc_init();
  });
}

}  // namespace lutd
