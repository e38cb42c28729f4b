// What the stores in SQLite and in PostgreSQL share: three SQL tables, and their checksums.
// docs/storage.md has the format.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>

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

// The database is the only state, so nothing can disagree with it after a failure. An isolation is
// one of its transactions.
class SqlStore : public Store {
 public:
  explicit SqlStore(const SqlOptions& options) : options_(options) {}

  // Comes first. Checks the list of versions. Their data is checked as it is read.
  absl::Status Start();

  std::string catalog_id() const final { return catalog_id_; }
  absl::StatusOr<Isolation> Isolate(Access access) final;
  absl::StatusOr<uint64_t> Generation() final;
  absl::StatusOr<Manifest> List() final;
  absl::StatusOr<StoredVersion> Open(const VersionKey& key) final;
  absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) final;

 protected:
  // Commits the open transaction, with a new catalog id that this store does not take for its own.
  absl::StatusOr<std::string> RenewCatalogId();

  // Guards the database. Recursive, since isolations nest.
  std::recursive_mutex mutex_;

 private:
  class Chunks;

  virtual Database& db() = 0;
  // Opens a transaction.
  virtual absl::Status Begin(Access access) = 0;
  // Commits one that has led to this generation.
  virtual absl::Status Finish(uint64_t generation) = 0;

  absl::Status Insert(const VersionRecord& record, const TableData& data);
  absl::Status Delete(const VersionKey& key);
  absl::Status WriteCatalog(const std::string& id, const Manifest& manifest);

  const SqlOptions options_;
  std::string catalog_id_;
  int isolations_ = 0;
  bool is_in_transaction_ = false;
};

absl::Status CheckFormatVersion(uint64_t format);

// Neither database checks its pages by default. Without this, a damaged one could hide a table's
// newest version.
uint32_t ChecksumOf(const std::string& catalog_id, const Manifest& manifest);

}  // namespace lutd::store
