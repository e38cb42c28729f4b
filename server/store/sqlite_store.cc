// The store in SQLite.
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/macros.h"
#include "server/store/catalog_rows.h"
#include "server/store/format1.h"
#include "server/store/sql_store.h"
#include "server/store/sqlite_database.h"
#include "server/store/store_folder.h"

namespace lutd::store {
namespace {

constexpr uint64_t kApplicationId = 0x6c757464;  // "lutd"
constexpr uint64_t kPageBytes = 4096;

// For a draft, which needs no journal.
//
// SQLite keeps the start of a row in a page of its tree, and when it rebalances that, leaves stale
// copies behind that nothing ever wipes. `padding` gives each chunk's row a length of which the
// tree holds only the least, 489 bytes, and fills those. All data is then in overflow pages, of
// 4,092 bytes each. See "Cell Payload Overflow Pages" in SQLite's file format.
constexpr const char* kSqliteSchema = R"(
  PRAGMA page_size = 4096;
  PRAGMA auto_vacuum = INCREMENTAL;
  PRAGMA journal_mode = OFF;
  PRAGMA synchronous = OFF;
  PRAGMA secure_delete = ON;
  BEGIN;
  PRAGMA application_id = 0x6c757464;
  PRAGMA user_version = 2;
  CREATE TABLE catalog (
    catalog_id TEXT, generation INTEGER, next_chunk_id INTEGER, keep_versions INTEGER,
    keep_deleted_ms INTEGER, table_count INTEGER, sum_of_crc32s INTEGER, checksum INTEGER);
  INSERT INTO catalog DEFAULT VALUES;
  CREATE TABLE tables (
    name TEXT NOT NULL PRIMARY KEY, generation INTEGER NOT NULL, deleted_ms INTEGER NOT NULL,
    history TEXT NOT NULL, crc32 INTEGER NOT NULL);
  CREATE INDEX tables_by_deletion ON tables (deleted_ms);
  CREATE TABLE versions (
    name TEXT NOT NULL, generation INTEGER NOT NULL, next_chunk_id INTEGER NOT NULL,
    record_crc32 INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (name, generation));
  CREATE TABLE chunks (
    name TEXT NOT NULL, id INTEGER NOT NULL,
    padding BLOB AS (zeroblob(489 + (16000 - length(data)) % 4092)) STORED,
    data BLOB NOT NULL, PRIMARY KEY (name, id));
  CREATE TABLE garbage (
    name TEXT NOT NULL, first_id INTEGER NOT NULL, end_id INTEGER NOT NULL, crc32 INTEGER NOT NULL,
    PRIMARY KEY (name, first_id)) WITHOUT ROWID;
  CREATE INDEX garbage_of_whole_tables ON garbage (name) WHERE first_id = 0;
)";

// Uses a rollback journal, since SQLite takes damage to a write-ahead log for its end, and would
// silently drop acknowledged transactions. The journal's file is kept, as its reserve. Every freed
// page is wiped, or part of it could live on in a reused one, out of a purge's reach. For the same
// reason, no copy of a page goes to a temporary file. The cache, of 16 MiB, holds all that one step
// of tidying touches, so a page that the step cuts off the file's end is not written first.
constexpr const char* kSettings = R"(
  PRAGMA journal_mode = PERSIST;
  PRAGMA journal_size_limit = 524288;
  PRAGMA synchronous = FULL;
  PRAGMA secure_delete = ON;
  PRAGMA temp_store = MEMORY;
  PRAGMA cache_size = -16384;
  PRAGMA cell_size_check = ON;
)";
static_assert(kJournalReserveBytes == 524288);

constexpr const char* kFormat1Views = R"(
  PRAGMA cell_size_check = ON;
  PRAGMA temp_store = MEMORY;
  CREATE TEMP VIEW catalog_1 AS SELECT * FROM catalog;
  CREATE TEMP VIEW versions_1 AS SELECT * FROM versions;
  CREATE TEMP VIEW chunks_1 AS SELECT * FROM chunks;
  BEGIN;
)";

absl::StatusOr<uint64_t> ReadFileFormat(const std::filesystem::path& file) {
  LUTD_ASSIGN_OR_RETURN(SqliteDatabase db, SqliteDatabase::Open(file));
  LUTD_ASSIGN_OR_RETURN(const uint64_t application, db.Integer("PRAGMA application_id"));
  LUTD_ASSIGN_OR_RETURN(const uint64_t format, db.Integer("PRAGMA user_version"));
  if (application != kApplicationId || format == 0) {
    return absl::DataLossError("lutd.db is damaged, or was not written by lutd");
  }
  LUTD_RETURN_IF_ERROR(CheckFormatVersion(format));
  return format;
}

// Gives the folder a database in the current format, with the tables of the one that it has, if
// any.
absl::Status BuildDatabase(const StoreFolder& folder) {
  return folder.ReplaceDatabase([&](const std::filesystem::path& draft) -> absl::Status {
    LUTD_ASSIGN_OR_RETURN(SqliteDatabase db, SqliteDatabase::Open(draft));
    LUTD_RETURN_IF_ERROR(db.Run(kSqliteSchema));
    CatalogRow catalog;
    if (folder.has_database()) {
      LUTD_ASSIGN_OR_RETURN(SqliteDatabase old, SqliteDatabase::Open(folder.database()));
      LUTD_RETURN_IF_ERROR(old.Run(kFormat1Views));
      LUTD_ASSIGN_OR_RETURN(catalog, MigrateFormat1(old, db));
    }
    LUTD_RETURN_IF_ERROR(catalog.Write(db));
    return db.Run("COMMIT");
  });
}

class SqliteStore final : public SqlStore {
 public:
  SqliteStore(StoreFolder folder, SqliteDatabase db, const SqlOptions& options)
      : SqlStore(options), folder_(std::move(folder)), db_(std::move(db)) {}

  std::string location() const override { return folder_.path(); }

  absl::Status Scrub() override {
    LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
    // A read plays back any transaction that has failed half-way.
    LUTD_RETURN_IF_ERROR(Generation().status());
    return folder_.WipeJournal();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Database& db() override { return db_; }

  // A write waits here for a reader outside the daemon, such as a backup. With a weaker lock it
  // would wait again each time that its cache filled. The writes that queued behind one that has
  // given up have waited enough.
  absl::Status Begin(Access access) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    constexpr std::chrono::milliseconds kQueueTime{100};
    if (access == Access::kRead) return db_.Run("BEGIN");
    if (Clock::now() < refuses_until_) return refusal_;
    const Clock::time_point start = Clock::now();
    refusal_ = db_.Run("BEGIN EXCLUSIVE");
    const Clock::time_point end = Clock::now();
    if (!refusal_.ok() && end - start > kQueueTime) refuses_until_ = end + kQueueTime;
    return refusal_;
  }

  absl::Status Finish(uint64_t /*generation*/) override { return db_.Run("COMMIT"); }

  absl::StatusOr<bool> HasFreeRoom() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // A copy that was made by other means than SQLite's may have lost the ability to shrink.
    LUTD_ASSIGN_OR_RETURN(const uint64_t can_shrink, db_.Integer("PRAGMA auto_vacuum"));
    LUTD_ASSIGN_OR_RETURN(const uint64_t pages, db_.Integer("PRAGMA freelist_count"));
    return can_shrink != 0 && pages != 0 && !has_met_damage_;
  }

  // Allows for the pages that chunks take beyond their bytes.
  absl::Status ReturnRoom(uint64_t bytes) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (has_met_damage_) return absl::OkStatus();
    const uint64_t pages = CeilDiv(bytes + bytes / 8, kPageBytes);
    const absl::Status status =
        db_.Run(absl::StrCat("PRAGMA incremental_vacuum(", pages, ")").c_str());
    has_met_damage_ = absl::IsDataLoss(status);
    return status;
  }

  StoreFolder folder_;
  SqliteDatabase db_;
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point refuses_until_ ABSL_GUARDED_BY(mutex_);
  // A damaged page cannot be moved, so the file cannot shrink past it. Erasing goes on without
  // that.
  bool has_met_damage_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& path,
                                                       const SqlOptions& options) {
  LUTD_ASSIGN_OR_RETURN(StoreFolder folder, StoreFolder::Open(path, options.recover));
  if (!folder.has_database()) LUTD_RETURN_IF_ERROR(BuildDatabase(folder));
  LUTD_ASSIGN_OR_RETURN(const uint64_t format, ReadFileFormat(folder.database()));
  if (format == 1) {
    if (options.on_migration) options.on_migration();
    LUTD_RETURN_IF_ERROR(AboutMigration(BuildDatabase(folder)));
  }
  LUTD_ASSIGN_OR_RETURN(SqliteDatabase db, SqliteDatabase::Open(folder.database()));
  LUTD_RETURN_IF_ERROR(db.Run(kSettings));
  auto store = std::make_unique<SqliteStore>(std::move(folder), std::move(db), options);
  LUTD_RETURN_IF_ERROR(store->Start());
  // That sets up the journal's reserve. A daemon can serve without it, so a full disk is no error.
  store->Scrub().IgnoreError();
  return store;
}

}  // namespace lutd::store
