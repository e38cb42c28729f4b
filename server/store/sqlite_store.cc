// The store in SQLite: the connection, and the files in its folder.
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/file_descriptor.h"
#include "common/macros.h"
#include "server/store/sql_store.h"

namespace lutd::store {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kApplicationId = 0x6c757464;  // "lutd"

constexpr const char* kSchema = R"(
  PRAGMA page_size = 16384;
  PRAGMA journal_mode = OFF;
  PRAGMA application_id = 0x6c757464;
  PRAGMA user_version = 1;
  CREATE TABLE catalog (id TEXT NOT NULL, generation INTEGER NOT NULL, checksum INTEGER NOT NULL);
  CREATE TABLE versions (
    name TEXT NOT NULL, generation INTEGER NOT NULL, record_crc32 INTEGER NOT NULL,
    record TEXT NOT NULL, PRIMARY KEY (name, generation));
  CREATE TABLE chunks (
    name TEXT NOT NULL, generation INTEGER NOT NULL, start INTEGER NOT NULL,
    data BLOB NOT NULL, PRIMARY KEY (name, generation, start));
)";

// Uses a rollback journal, since SQLite takes damage to a write-ahead log for its end, and would
// silently drop acknowledged transactions. The journal's file is kept, so that a small transaction
// still works on a full disk. Freed pages are not wiped, which would write each table twice.
constexpr const char* kSettings = R"(
  PRAGMA journal_mode = PERSIST;
  PRAGMA journal_size_limit = 67108864;
  PRAGMA synchronous = FULL;
  PRAGMA secure_delete = OFF;
  PRAGMA cell_size_check = ON;
)";

// How long a commit waits for a reader outside the daemon, such as a backup.
constexpr int kBusyTimeoutMs = 5000;

int Bind(sqlite3_stmt* statement, int index, uint64_t value) {
  return sqlite3_bind_int64(statement, index, static_cast<int64_t>(value));
}

int Bind(sqlite3_stmt* statement, int index, std::string_view text) {
  return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                             SQLITE_UTF8);
}

int Bind(sqlite3_stmt* statement, int index, std::span<const std::byte> bytes) {
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
}

class SqliteRow final : public Database::Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  uint64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }

  std::string_view Bytes(int column) const override {
    const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {start, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

class SqliteDatabase final : public Database {
 public:
  // Makes the file if there is none.
  static absl::StatusOr<SqliteDatabase> Open(const fs::path& path) {
    sqlite3* connection = nullptr;
    const int code = sqlite3_open(path.c_str(), &connection);
    SqliteDatabase database(connection);
    if (code != SQLITE_OK) return database.Error(code);
    sqlite3_busy_timeout(connection, kBusyTimeoutMs);
    return database;
  }

 private:
  explicit SqliteDatabase(sqlite3* connection) : connection_(connection, sqlite3_close) {}

  absl::Status Execute(const char* sql, Parameters parameters, const RowCallback& on_row) override {
    while (*sql != '\0') {
      sqlite3_stmt* statement = nullptr;
      errno = 0;
      int code = sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, &sql);
      const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement,
                                                                        sqlite3_finalize);
      if (code == SQLITE_OK && statement == nullptr) break;  // Only white space was left.
      for (int i = 0; code == SQLITE_OK && i < sqlite3_bind_parameter_count(statement); ++i) {
        LUTD_CHECK(std::cmp_less(i, parameters.size()));
        code = std::visit([&](auto value) { return Bind(statement, i + 1, value); },
                          parameters.begin()[i]);
      }
      if (code != SQLITE_OK) return Error(code);
      while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        if (on_row) on_row(SqliteRow(statement));
      }
      if (code != SQLITE_DONE) return Error(code);
    }
    return absl::OkStatus();
  }

  absl::Status Error(int code) const {
    // Reads errno itself, since a failed commit does not set sqlite3_system_errno.
    const int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? errno : 0;
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
      return MakeError(ErrorReason::kOutOfCapacity, "the disk is full");
    }
    // The message is escaped, since it may hold text from the file. SQLITE_ERROR is a statement
    // that does not fit the schema. Ours are fixed, so the schema must be damaged.
    const std::string message = Quote(sqlite3_errmsg(connection_.get()));
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) {
      return absl::DataLossError(absl::StrCat("the store is damaged: ", message));
    }
    return MakeError(ErrorReason::kStoreUnavailable, "the store failed: ", message,
                     cause == 0 ? "" : ": ",
                     cause == 0 ? "" : std::generic_category().message(cause));
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

absl::Status Cannot(const char* verb, const fs::path& path, int error = errno) {
  return absl::UnavailableError(absl::StrCat("cannot ", verb, " ", Quote(path.string()), ": ",
                                             std::generic_category().message(error)));
}

absl::Status Sync(const fs::path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.get() >= 0 && fsync(file.get()) == 0 ? absl::OkStatus() : Cannot("sync", path);
}

absl::Status MakeFolder(const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored)) return absl::OkStatus();
  LUTD_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return Cannot("make", path);
  return Sync(path.parent_path());
}

absl::StatusOr<FileDescriptor> LockFile(const fs::path& path) {
  FileDescriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock.get() < 0) return Cannot("open", path);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return Cannot("lock", path);
  return absl::FailedPreconditionError("it is in use by another lutd");
}

// Builds the file under another name, and then renames it. An empty lutd.db is therefore always
// damage, and never a creation that was cut short.
absl::Status CreateDatabase(const fs::path& path) {
  const fs::path draft = path.string() + ".new";
  unlink(draft.c_str());
  unlink((path.string() + "-journal").c_str());  // Left over from a database that was deleted.
  {
    const std::string id = NewCatalogId();
    LUTD_ASSIGN_OR_RETURN(SqliteDatabase database, SqliteDatabase::Open(draft));
    LUTD_RETURN_IF_ERROR(database.Run(kSchema));
    LUTD_RETURN_IF_ERROR(
        database.Run("INSERT INTO catalog VALUES ($1, 0, $2)", {id, uint64_t{ChecksumOf(id, {})}}));
  }
  LUTD_RETURN_IF_ERROR(Sync(draft));
  if (rename(draft.c_str(), path.c_str()) != 0) return Cannot("make", path);
  return Sync(path.parent_path());
}

absl::Status CheckFormat(Database& database) {
  LUTD_ASSIGN_OR_RETURN(const uint64_t application, database.Integer("PRAGMA application_id"));
  LUTD_ASSIGN_OR_RETURN(const uint64_t format, database.Integer("PRAGMA user_version"));
  if (application != kApplicationId || format == 0) {
    return absl::DataLossError("lutd.db is damaged, or was not written by lutd");
  }
  return CheckFormatVersion(format);
}

class SqliteStore final : public SqlStore {
 public:
  SqliteStore(FileDescriptor folder_lock, SqliteDatabase db, const SqlOptions& options)
      : SqlStore(options), folder_lock_(std::move(folder_lock)), db_(std::move(db)) {}

 private:
  Database& db() override { return db_; }
  absl::Status Begin(Access access) override {
    return db_.Run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  }
  absl::Status Finish(uint64_t /*generation*/) override { return db_.Run("COMMIT"); }

  FileDescriptor folder_lock_;
  SqliteDatabase db_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const fs::path& path,
                                                       const SqlOptions& options) {
  std::error_code error;
  // SQLite may take a relative path that starts with "file:" for a URI.
  const fs::path folder = fs::absolute(path, error);
  if (error) return Cannot("find", path, error.value());
  LUTD_RETURN_IF_ERROR(MakeFolder(folder));
  LUTD_ASSIGN_OR_RETURN(FileDescriptor lock, LockFile(folder / "lock"));

  const fs::path file = folder / "lutd.db";
  if (access(file.c_str(), R_OK | W_OK) != 0) {
    // A dangling link is an error: its target may be on a disk that is not mounted.
    if (const int cause = errno; cause != ENOENT || fs::is_symlink(file, error)) {
      return Cannot("use", file, cause);
    }
    LUTD_RETURN_IF_ERROR(CreateDatabase(file));
  }
  LUTD_ASSIGN_OR_RETURN(SqliteDatabase database, SqliteDatabase::Open(file));
  LUTD_RETURN_IF_ERROR(CheckFormat(database));
  LUTD_RETURN_IF_ERROR(database.Run(kSettings));
  auto store = std::make_unique<SqliteStore>(std::move(lock), std::move(database), options);
  LUTD_RETURN_IF_ERROR(store->Start());
  return store;
}

}  // namespace lutd::store
