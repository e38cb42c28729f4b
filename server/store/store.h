// A store records which transactions were committed, and keeps each table's last versions.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "common/random_id.h"
#include "lutd/info.h"
#include "server/store/history.h"
#include "server/store/table_data.h"

namespace lutd::store {

struct VersionKey {
  std::string name;
  uint64_t generation;

  bool operator==(const VersionKey&) const = default;
};

// The tables that exist, each with its generation.
struct Manifest {
  uint64_t generation = 0;
  std::map<std::string, uint64_t, std::less<>> tables = {};
};

// What can be said of a version without reading its data or its grid.
struct VersionSummary {
  static VersionSummary Of(const TableData& data, Time commit_time) {
    const auto& [spec, grid, hot, schema] = data.header();
    return {commit_time,  spec,  static_cast<uint32_t>(grid.axes.size()), hot, data.crc32(),
            grid.outside, schema};
  }

  Time commit_time;
  TensorSpec spec;
  uint32_t grid_axes = 0;
  RowRange hot = {};
  uint32_t crc32 = 0;
  Outside outside = Outside::kRaise;
  Schema schema = {};
};

struct Committed {
  uint64_t generation;
  std::vector<std::shared_ptr<const ChunkIndex>> indexes;  // One for each change.
};

// What a store has yet to tidy.
enum class Backlog : uint8_t {
  kNone,
  kOldVersions,  // Only the remains of versions that were pushed out.
  kErasure,      // Also those of a purged or expired table, or room to give back.
};

// Returns a random id, so that no two catalogs have the same.
inline std::string NewCatalogId() { return RandomId().substr(0, 16); }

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
  // "memory", "postgresql", or the absolute path of a folder.
  virtual std::string location() const = 0;

  // Null unless daemons share the store.
  virtual Feed* feed() { return nullptr; }

  // While the result lasts, this thread sees no change by another. With `kWrite` no other daemon
  // can commit, and this thread may call `Commit` once, last. A nested isolation has no effect.
  // Fails with DEADLINE_EXCEEDED if another daemon is still writing after a while, and with
  // ABORTED, which is final, if the store is no longer the one that it has shown.
  virtual absl::StatusOr<Isolation> Isolate(Access access) = 0;

  virtual absl::StatusOr<uint64_t> Generation() = 0;
  virtual absl::StatusOr<Manifest> List() = 0;
  // The deleted tables that have not expired, sorted.
  virtual absl::StatusOr<std::vector<std::string>> ListDeleted() = 0;
  // Empty if nothing is kept under that name.
  virtual absl::StatusOr<History> HistoryOf(const std::string& name) = 0;

  // Both are for a version that the table's history lists. `held` is any version of that table
  // which the caller has, and may become the result's base. The result's data must not outlive the
  // store, and is readable for as long as the version is kept.
  virtual absl::StatusOr<VersionSummary> Describe(const VersionKey& key) = 0;
  virtual absl::StatusOr<Contents> Open(const VersionKey& key, const Contents& held) = 0;

  // Accepts all of the changes, which name different tables, or none. Returns once they are as safe
  // as this store can make them. After an error from the disk or the network, only `Generation`
  // tells which.
  virtual absl::StatusOr<Committed> Commit(std::span<const Change> changes) = 0;

  // Removes the deleted tables that have expired. Erases about `budget_bytes` of what no version
  // needs any more, purged and expired tables first, and gives the room back. Returns what is left
  // to do; a budget of 0 only asks that. Not within an isolation.
  virtual absl::StatusOr<Backlog> Tidy(uint64_t budget_bytes) = 0;

  // Lets go of a replaced version that takes up device memory. Returns false if there is none.
  virtual bool ShedOldest() { return false; }
};

// A store whose isolations hold its mutex. That is recursive, since isolations nest.
class LockingStore : public Store {
 protected:
  // Holds `mutex_` for as long as the result lasts.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> Lock() ABSL_ASSERT_EXCLUSIVE_LOCK(mutex_) {
    return std::unique_lock<std::recursive_mutex>(mutex_);
  }

  class ABSL_LOCKABLE RecursiveMutex : public std::recursive_mutex {};
  RecursiveMutex mutex_;
};

}  // namespace lutd::store
