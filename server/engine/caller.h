// Whoever waits for a request's reply.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"

namespace lutd::engine {

// How long a request waits for memory or tickets before it is told to try again.
inline constexpr std::chrono::seconds kMaxQueueTime{5};

struct Caller {
  // Whether the caller has cancelled, gone away or passed its deadline. May be empty.
  std::function<bool()> gave_up = nullptr;
  // Is told the size of the reply before the request takes any of the engine's memory. It may wait
  // until it has that much itself, or refuse. May be empty.
  std::function<absl::Status(uint64_t size_bytes)> expect_reply = nullptr;

  absl::Status Check() const {
    if (gave_up && gave_up()) return absl::CancelledError("the request was cancelled");
    return absl::OkStatus();
  }
};

}  // namespace lutd::engine
