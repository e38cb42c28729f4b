// What the stores in SQLite and in PostgreSQL share: three SQL tables, and their checksums.
// docs/storage.md has the format.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace lutd::store {

struct VersionRecord;

inline constexpr uint64_t kFormatVersion = 1;

struct SqlOptions {
  uint32_t keep_versions = kDefaultKeepVersions;
  bool renew_catalog_id = false;  // For a store that may have lost transactions, as a backup has.
};

// Caches nothing, so nothing can disagree with the database after a failure. An isolation is a
// transaction of the database, and holds `mutex_`.
class SqlStore : public Store {
 public:
  explicit SqlStore(const SqlOptions& options) : options_(options) {}

  // To be called first. Checks the list of versions. Their data is checked as it is read.
  absl::Status Start();

  std::string catalog_id() const final { return catalog_id_; }
  absl::StatusOr<Isolation> Isolate(Access access) final ABSL_ASSERT_EXCLUSIVE_LOCK(mutex_);
  absl::StatusOr<uint64_t> Generation() final;
  absl::StatusOr<Manifest> List() final;
  absl::StatusOr<StoredVersion> Open(const VersionKey& key) final;
  absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) final;

 protected:
  // Writes a new catalog id, and commits the open transaction. `catalog_id()` stays as it was.
  absl::StatusOr<std::string> RenewCatalogId() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Holds `mutex_` for as long as the result lasts.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> Lock() ABSL_ASSERT_EXCLUSIVE_LOCK(mutex_) {
    return std::unique_lock<std::recursive_mutex>(mutex_);
  }

  class ABSL_LOCKABLE RecursiveMutex : public std::recursive_mutex {};
  RecursiveMutex mutex_;  // Recursive, since isolations nest.

 private:
  class Chunks;

  virtual Database& db() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Opens a transaction.
  virtual absl::Status Begin(Access access) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Commits the open transaction, which has made this generation.
  virtual absl::Status Finish(uint64_t generation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  absl::Status Insert(const VersionRecord& record, const TableData& data)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Delete(const VersionKey& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status WriteCatalog(const std::string& id, const Manifest& manifest)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const SqlOptions options_;
  std::string catalog_id_;
  int isolations_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_in_transaction_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status CheckFormatVersion(uint64_t format);

// A CRC-32 of the list of versions. Neither database checks its pages by default, so without it a
// damaged page could hide a table's newest version.
uint32_t ChecksumOf(const std::string& catalog_id, const Manifest& manifest);

}  // namespace lutd::store
