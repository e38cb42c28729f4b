// How a front end reports a request that has ended.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "absl/status/status.h"

namespace lutd::metrics {

// Thread-safe. There is no latency for the end of a stream.
using RequestCounter =
    std::function<void(absl::StatusCode, std::optional<std::chrono::duration<double>> latency)>;

}  // namespace lutd::metrics
