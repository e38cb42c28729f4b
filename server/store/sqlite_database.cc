#include "server/store/sqlite_database.h"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/macros.h"

namespace lutd::store {
namespace {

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

}  // namespace

SqliteDatabase::SqliteDatabase(sqlite3* connection) : connection_(connection, sqlite3_close) {}

absl::StatusOr<SqliteDatabase> SqliteDatabase::Open(const std::filesystem::path& path) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, nullptr);
  SqliteDatabase database(connection);
  if (code != SQLITE_OK) return database.Error(code);
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  return database;
}

absl::Status SqliteDatabase::Execute(const char* sql, Parameters parameters,
                                     const RowCallback& on_row) {
  while (*sql != '\0') {
    sqlite3_stmt* statement = nullptr;
    errno = 0;
    int code = sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, &sql);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
    if (code == SQLITE_OK && statement == nullptr) break;  // Only white space was left.
    for (int i = 0; code == SQLITE_OK && i < sqlite3_bind_parameter_count(statement); ++i) {
      LUTD_CHECK(std::cmp_less(i, parameters.size()));
      code = std::visit([&](auto value) { return Bind(statement, i + 1, value); }, parameters[i]);
    }
    if (code != SQLITE_OK) return Error(code);
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
      if (on_row) on_row(SqliteRow(statement));
    }
    if (code != SQLITE_DONE) return Error(code);
  }
  return absl::OkStatus();
}

absl::Status SqliteDatabase::Error(int code) const {
  // Reads errno itself, since a failed commit does not set sqlite3_system_errno.
  const int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? errno : 0;
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
    return MakeError(ErrorReason::kOutOfCapacity, "the disk is full");
  }
  if (code == SQLITE_BUSY) {
    return MakeError(ErrorReason::kStoreUnavailable,
                     "another program, such as a backup, keeps the database locked");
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

}  // namespace lutd::store
