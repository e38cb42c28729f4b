// The buffers that one local client shares with the daemon.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "common/checks.h"
#include "common/mutex.h"
#include "server/engine/memory/segments.h"

namespace lutd::lane::server {

// Lasts while any of the client's lanes does. Thread-safe.
class Buffers {
 public:
  using Held = std::shared_ptr<const engine::Segment>;

  absl::Status Add(uint64_t number, const Held& segment) {
    const MutexLock lock(mutex_);
    if (segments_.try_emplace(number, segment).second) return absl::OkStatus();
    return Invalid("there is a buffer ", number, " already");
  }

  absl::StatusOr<Held> Find(uint64_t number) const {
    const MutexLock lock(mutex_);
    const auto found = segments_.find(number);
    if (found == segments_.end()) return Invalid("there is no buffer ", number);
    return found->second;
  }

  void Remove(uint64_t number) {
    Held freed_without_the_lock;
    const MutexLock lock(mutex_);
    if (auto entry = segments_.extract(number)) freed_without_the_lock = std::move(entry.mapped());
  }

 private:
  mutable Mutex mutex_;
  std::map<uint64_t, Held> segments_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::lane::server
