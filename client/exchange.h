// One request for lookups, and its answer, by either way to the daemon.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "common/rope.h"
#include "common/sizes.h"
#include "lutd/lookup.h"

namespace lutd {

// The most that one request copies, of inputs and of results, when a batch is split.
inline constexpr uint64_t kPieceBytes = 4 * kMiB;

struct Request {
  std::span<const LookupRequest> lookups;  // They have passed CheckLookup.
  Consistency consistency = {};
  uint64_t first_position = 0;
  uint64_t result_bytes = 0;  // 0 if that is not known.
  std::byte* output =
      nullptr;  // Where a lone result of that size is wanted. It may come elsewhere.
};

struct Answer {
  struct Result {
    TensorSpec spec;
    absl::InlinedVector<Bytes, 1> bytes;
  };

  std::string_view catalog_id;
  uint64_t generation = 0;
  absl::InlinedVector<Result, 1> results;
};

struct Outcome {
  absl::Status status;
  bool is_from_daemon = false;  // Tells a daemon that refuses from one that is out of reach.
};

// Whether any lookup of this process has gone that way, for `lutctl bench` to report.
class Way {
 public:
  void Note() {
    if (!was_taken()) was_taken_ = true;
  }
  bool was_taken() const { return was_taken_; }

 private:
  std::atomic<bool> was_taken_ = false;
};
inline Way by_lane;
inline Way by_grpc;

// Making one sends the request, which then need not last. Destroying it abandons the request.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Once. Waits for the answer.
  virtual Outcome Finish() = 0;

  Answer answer;  // What it points to lasts as long as the exchange.
};

}  // namespace lutd
