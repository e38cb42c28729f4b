// The stores in SQLite and in PostgreSQL, and what they share. docs/storage.md has the format.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace lutd::store {

inline constexpr uint64_t kFormatVersion = 2;

struct SqlOptions {
  // The store remembers each that is given. Without it, it keeps as much as it was last told to,
  // and at least the default.
  std::optional<uint32_t> keep_versions = std::nullopt;
  std::optional<std::chrono::milliseconds> keep_deleted = std::nullopt;
  // For a store that may have lost transactions, as a backup has. It must exist. It gets a new
  // catalog id, and a generation that no earlier catalog has reached.
  bool recover = false;
  std::function<void()> on_migration = nullptr;  // Is called before one, which may take long.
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
class SqlStore : public LockingStore {
 public:
  explicit SqlStore(SqlOptions options) : options_(std::move(options)) {}

  // To be called first. Checks the list of tables. Their data is checked as it is read.
  absl::Status Start();

  std::string catalog_id() const final { return catalog_id_; }
  absl::StatusOr<Isolation> Isolate(Access access) final ABSL_ASSERT_EXCLUSIVE_LOCK(mutex_);
  absl::StatusOr<uint64_t> Generation() final;
  absl::StatusOr<Manifest> List() final;
  absl::StatusOr<std::vector<std::string>> ListDeleted() final;
  absl::StatusOr<History> HistoryOf(const std::string& name) final;
  absl::StatusOr<VersionSummary> Describe(const VersionKey& key) final;
  absl::StatusOr<Contents> Open(const VersionKey& key, const Contents& held) final;
  absl::StatusOr<Committed> Commit(std::span<const Change> changes) final;
  absl::StatusOr<Backlog> Tidy(uint64_t budget_bytes) final;

 protected:
  // Gives the catalog a new id and a far later generation, and commits the open transaction.
  // `catalog_id()` stays as it was.
  absl::Status RenewCatalog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const SqlOptions options_;

 private:
  class StoredData;

  virtual Database& db() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Opens a transaction.
  virtual absl::Status Begin(Access access) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Commits the open transaction, which has made this generation.
  virtual absl::Status Finish(uint64_t generation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Whether the database has free room that it could give back, and gives back about that much.
  virtual absl::StatusOr<bool> HasFreeRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return false; }
  virtual absl::Status ReturnRoom(uint64_t /*bytes*/) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return absl::OkStatus();
  }
  // Removes the traces that erased tables have left outside the SQL tables. Not in an isolation.
  virtual absl::Status Scrub() = 0;

  // Commits the open transaction, which has made no generation.
  absl::Status CommitQuietly() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Retention RetentionGiven(const Retention& stored) const;
  absl::StatusOr<Retention> ReadRetention() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Committed> Write(std::span<const Change> changes);
  absl::StatusOr<std::vector<std::string>> ListExpired() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Backlog> ReadBacklog();
  absl::Status TidyOnce(uint64_t budget_bytes);
  absl::Status GetPastDamage();

  std::string catalog_id_;
  int isolations_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_in_transaction_ ABSL_GUARDED_BY(mutex_) = false;
  // Transactions that have erased a table, and how many of them a scrub has followed.
  std::atomic<uint64_t> erasures_ = 0;
  std::atomic<uint64_t> scrubbed_erasures_ = 0;
};

absl::Status CheckFormatVersion(uint64_t format);

// Says that the store is as it was, and for a full disk, how much room the migration needs.
absl::Status AboutMigration(const absl::Status& status);

}  // namespace lutd::store
