// The stores in SQLite and in PostgreSQL, and what they share: three SQL tables and their
// checksums. docs/storage.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace lutd::store {

inline constexpr uint64_t kFormatVersion = 1;

struct SqlOptions {
  uint32_t keep_versions = kDefaultKeepVersions;
  bool renew_catalog_id = false;  // For a store that may have lost transactions, as a backup has.
};

// Keeps tables in a folder, and syncs each transaction before it accepts it. Makes the folder and
// an empty catalog if there is none. Fails if another daemon has the folder, or if the file is not
// in a format that this release knows, and then leaves it as it is.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& path,
                                                       const SqlOptions& options = {});

// Opens the store that replicas share. PostgreSQL puts their transactions in order.
// Makes an empty catalog if the database has none. A malformed URL is INVALID_ARGUMENT. Once the
// server is lost, the store refuses everything at once, until its feed has found the server again.
absl::StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url,
                                                         const SqlOptions& options = {});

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
