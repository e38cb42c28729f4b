#include "server/store/database.h"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "lutd/detail/macros.h"

namespace lutd {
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

}  // namespace

uint64_t Database::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::Bytes(int column) const {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {start, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(sqlite3* connection) : connection_(connection, sqlite3_close) {}

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open(path.c_str(), &connection);
  Database database(connection);
  if (code != SQLITE_OK) return database.Error(code);
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  return database;
}

absl::Status Database::Run(const char* sql, Parameters parameters, const Visit& visit) {
  while (*sql != '\0') {
    sqlite3_stmt* statement = nullptr;
    errno = 0;
    int code = sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, &sql);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
    if (code == SQLITE_OK && statement == nullptr) break;  // Only white space was left.
    for (int i = 0; code == SQLITE_OK && i < sqlite3_bind_parameter_count(statement); ++i) {
      LUTD_CHECK(std::cmp_less(i, parameters.size()));
      code = std::visit([&](auto value) { return Bind(statement, i + 1, value); },
                        parameters.begin()[i]);
    }
    if (code != SQLITE_OK) return Error(code);
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
      if (visit) visit(Row(statement));
    }
    if (code != SQLITE_DONE) return Error(code);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Database::Integer(const char* sql) {
  uint64_t value = 0;
  LUTD_RETURN_IF_ERROR(Run(sql, {}, [&](const Row& row) { value = row.Integer(0); }));
  return value;
}

absl::Status Database::Transact(const std::function<absl::Status()>& work) {
  absl::Status status = Run("BEGIN IMMEDIATE");
  if (status.ok()) status = work();
  if (status.ok()) status = Run("COMMIT");
  // If this fails, SQLite has rolled back already, or will before it next reads the file.
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Error(int code) const {
  // SQLite's own note of errno is not set by a failed commit.
  const int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? errno : 0;
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
    return absl::ResourceExhaustedError("the disk is full");
  }
  // It may quote the file. The statements are ours, so if one is wrong, the schema is.
  const std::string message = Quote(sqlite3_errmsg(connection_.get()));
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) {
    return absl::DataLossError(absl::StrCat("the store is damaged: ", message));
  }
  return absl::UnavailableError(
      absl::StrCat("the store failed: ", message, cause == 0 ? "" : ": ",
                   cause == 0 ? "" : std::generic_category().message(cause)));
}

}  // namespace lutd
