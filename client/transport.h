// What the two transports, gRPC and the lane, have in common: a request for lookups, and its reply.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "common/rope.h"
#include "common/sizes.h"
#include "lutd/lookup.h"

namespace lutd::client {

// A large batch is split into pieces whose inputs, and whose results, take at most this much.
inline constexpr uint64_t kPieceBytes = 4 * kMiB;

struct Request {
  std::span<const LookupRequest> lookups;  // They have passed CheckLookup.
  Consistency consistency = {};
  uint64_t first_position = 0;  // Of a piece within its lookup, for the daemon's error messages.
  uint64_t result_bytes = 0;    // 0 if that is not known.
  // Where the caller wants the result of a single lookup. The transport may put it elsewhere.
  std::byte* output = nullptr;
};

struct Reply {
  struct Result {
    TensorSpec spec;
    absl::InlinedVector<Bytes, 1> bytes;
  };

  std::string_view catalog_id;
  uint64_t generation = 0;
  absl::InlinedVector<Result, 1> results;
};

// How one attempt at a request or an RPC ended.
struct AttemptResult {
  absl::Status status;
  bool is_from_daemon = false;  // False if the daemon was out of reach, or the time ran out.
  bool needs_grpc = false;      // The lane broke, and gRPC can tell why, or reach a new daemon.
};

// Whether any lookup of this process has used each transport. `lutctl bench` reports it.
inline std::atomic<bool> has_used_lane = false;
inline std::atomic<bool> has_used_grpc = false;

// A request that has been sent. It does not refer to its `Request`. Destroying it abandons it.
class PendingRequest {
 public:
  virtual ~PendingRequest() = default;

  // Waits for the reply. Call it only once.
  virtual AttemptResult Finish() = 0;

  Reply reply;  // What it points to lasts as long as this object.
};

}  // namespace lutd::client
