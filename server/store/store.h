// A store records which transactions were committed, and keeps each table's last versions.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "lutd/info.h"
#include "server/store/manifest.h"
#include "server/store/table_data.h"

namespace lutd::store {

inline constexpr uint32_t kDefaultKeepVersions = 4;  // Including the current one.

struct StoredVersion {
  using Time = decltype(VersionInfo::commit_time);
  static Time Now() { return floor<Time::duration>(Time::clock::now()); }

  Origin origin;
  Time commit_time;
  std::shared_ptr<const TableData> data;  // Must not outlive the store.
};

// Tells of the transactions that other daemons commit to a store.
class Feed {
 public:
  // For one thread. Returns when there may be a new generation, and at intervals in any case.
  virtual absl::Status Await() = 0;
  // From any thread. Ends the waits of the feed and its store, now and from now on.
  virtual void Close() = 0;

 protected:
  ~Feed() = default;
};

// Thread-safe. Damage is DATA_LOSS, and a full disk RESOURCE_EXHAUSTED.
class Store {
 public:
  enum class Access : uint8_t { kRead, kWrite };
  using Isolation = std::shared_ptr<void>;

  virtual ~Store() = default;

  // Generations are comparable only while this stays the same.
  virtual std::string catalog_id() const = 0;

  // Null unless daemons share the store.
  virtual Feed* feed() { return nullptr; }

  // While the result lasts, this thread sees no commit of another daemon. With `kWrite` no other
  // can commit, and this thread may call `Commit` once, last. A nested isolation has no effect.
  // Fails with DEADLINE_EXCEEDED if another daemon is still writing after a while, and with
  // ABORTED, which is final, if the store has lost transactions that it has shown.
  virtual absl::StatusOr<Isolation> Isolate(Access /*access*/) { return Isolation(); }

  virtual absl::StatusOr<uint64_t> Generation() = 0;
  virtual absl::StatusOr<Manifest> List() = 0;

  // NOT_FOUND unless the version is kept. Its data may become unreadable once it is dropped.
  virtual absl::StatusOr<StoredVersion> Open(const VersionKey& key) = 0;

  // Accepts all of the changes or none, and returns the new generation once they are as safe as
  // this store can make them. After an error from the disk or the network, only `Generation` tells
  // which.
  virtual absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) = 0;

  // Lets go of a replaced version that takes up device memory. Returns false if there is none.
  virtual bool ShedOldest() { return false; }
};

}  // namespace lutd::store
