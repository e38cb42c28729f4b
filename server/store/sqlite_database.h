// A connection to a SQLite file.
#pragma once

#include <filesystem>
#include <memory>

#include "server/store/database.h"

struct sqlite3;

namespace lutd::store {

class SqliteDatabase final : public Database {
 public:
  // The file must exist.
  static absl::StatusOr<SqliteDatabase> Open(const std::filesystem::path& path);

 private:
  explicit SqliteDatabase(sqlite3* connection);

  absl::Status Execute(const char* sql, Parameters parameters, const RowCallback& on_row) override;
  absl::Status Error(int code) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace lutd::store
