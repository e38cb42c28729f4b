// The machine-readable cause of an error, for where its status code is not enough.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace lutd {

// The numbers are those of `lutd.v1.ErrorReason`. A later daemon may send others.
// NOLINTNEXTLINE(performance-enum-size): it must hold any number that the proto's enum can.
enum class ErrorReason : int32_t {
  kUnspecified = 0,   // The status code says all that is known.
  kBehind,            // The daemon has not reached the generation that was asked for.
  kSkipped,           // This replica never served that generation, though another may have it.
  kExpired,           // That generation was replaced, and can no longer be read.
  kBusy,              // The daemon is overloaded.
  kDraining,          // The daemon is shutting down.
  kDeviceFailed,      // The daemon's device has failed.
  kStoreUnavailable,  // The daemon cannot use its disk or its database.
  kClientTooSlow,     // The daemon gave up waiting for the client to send or to read.
  kLimitExceeded,     // The request is past a limit.
  kOutOfCapacity,     // The daemon's memory or disk is full.
  kNoSuchKey,         // The table does not have one of the keys.
};

struct ErrorDetails {
  ErrorReason reason = ErrorReason::kUnspecified;
  uint64_t generation = 0;      // With kBehind, kSkipped and kExpired: the one that was asked for.
  std::string catalog_id = {};  // With kBehind: the daemon's.

  bool operator==(const ErrorDetails&) const = default;
};

// A status that carries no details, such as OK, gives the defaults.
ErrorDetails DetailsOf(const absl::Status& status);
inline ErrorReason ReasonOf(const absl::Status& status) { return DetailsOf(status).reason; }

}  // namespace lutd
