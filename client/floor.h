// Keeps a client from stepping back in time as it goes from one replica to another.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/replica_errors.h"
#include "lutd/lookup.h"

namespace lutd {

// The newest generation that a client had seen at some moment.
struct Seen {
  Consistency Raise(Consistency consistency) const {
    if (!consistency.at_generation) {
      consistency.min_generation = std::max(consistency.min_generation, generation);
    }
    return consistency;
  }

  // For the reply to a request that has no `min_generation`.
  absl::Status Check(const std::string& its_catalog_id, uint64_t its_generation) const {
    if (its_generation >= generation || its_catalog_id != catalog_id) return absl::OkStatus();
    return Behind(generation, its_generation, catalog_id);
  }

  std::string catalog_id;
  uint64_t generation = 0;
};

// Thread-safe.
class Floor {
 public:
  enum class Lag : uint8_t {
    kNone,          // The error is not about a generation that the client has seen.
    kReplica,       // Another replica has it, and this one will.
    kOtherCatalog,  // It is gone for good, and the floor has gone with it.
  };

  Seen seen() const {
    const std::lock_guard lock(mutex_);
    return seen_;
  }

  void Note(std::string_view catalog_id, uint64_t generation) {
    const std::lock_guard lock(mutex_);
    if (catalog_id != seen_.catalog_id) seen_ = {std::string(catalog_id), generation};
    seen_.generation = std::max(seen_.generation, generation);
  }

  Lag NoteError(const absl::Status& status) {
    const std::optional<uint64_t> wanted = WantedBy(status);
    if (!wanted) return Lag::kNone;
    const std::lock_guard lock(mutex_);
    if (*wanted > seen_.generation) return Lag::kNone;
    if (IsBehindIn(status, seen_.catalog_id)) return Lag::kReplica;
    seen_ = {};
    return Lag::kOtherCatalog;
  }

 private:
  mutable std::mutex mutex_;
  Seen seen_;
};

}  // namespace lutd
