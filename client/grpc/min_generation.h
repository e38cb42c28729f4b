// Keeps a client from reading an older generation than it has seen, as it moves between replicas.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/errors.h"
#include "common/mutex.h"
#include "lutd/lookup.h"

namespace lutd::client {

// The newest generation that a client had seen at some moment, and so the oldest that it accepts.
struct MinGeneration {
  // Adds the minimum to a request's consistency, unless that asks for an exact generation.
  Consistency ApplyTo(Consistency consistency) const {
    if (!consistency.at_generation) {
      consistency.min_generation = std::max(consistency.min_generation, generation);
    }
    return consistency;
  }

  // Refuses a reply that is too old. It is for the RPCs that have no field `min_generation`.
  absl::Status Check(const std::string& its_catalog_id, uint64_t its_generation) const {
    if (its_generation >= generation || its_catalog_id != catalog_id) return absl::OkStatus();
    return Behind(generation, its_generation, catalog_id);
  }

  std::string catalog_id;
  uint64_t generation = 0;
};

// Thread-safe.
class MinGenerationTracker {
 public:
  // Why a daemon lacks a generation that the client has seen.
  enum class Lag : uint8_t {
    kNone,          // The error is about something else.
    kReplica,       // This replica is behind another, and will catch up.
    kOtherCatalog,  // The catalog has been replaced, so the tracker has dropped its minimum.
  };

  MinGeneration Get() const {
    const MutexLock lock(mutex_);
    return min_;
  }

  void OnReply(std::string_view catalog_id, uint64_t generation) {
    const MutexLock lock(mutex_);
    if (catalog_id != min_.catalog_id) min_ = {std::string(catalog_id), generation};
    min_.generation = std::max(min_.generation, generation);
  }

  Lag OnError(const ErrorDetails& error) {
    const MutexLock lock(mutex_);
    if (error.reason != ErrorReason::kBehind || error.generation > min_.generation) {
      return Lag::kNone;
    }
    if (error.catalog_id == min_.catalog_id) return Lag::kReplica;
    min_ = {};
    return Lag::kOtherCatalog;
  }

 private:
  mutable Mutex mutex_;
  MinGeneration min_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::client
