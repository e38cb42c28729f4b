// A connection to SQLite, with statuses for its errors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace lutd {

// For one thread at a time.
class Database {
 public:
  // Values reach SQLite only as these, and never as SQL.
  using Parameters =
      std::initializer_list<std::variant<uint64_t, std::string_view, std::span<const std::byte>>>;

  // Valid during one call of a `Visit`.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    uint64_t Integer(int column) const;
    std::string_view Bytes(int column) const;  // Of a text or a blob.

   private:
    sqlite3_stmt* statement_;
  };
  using Visit = std::function<void(const Row&)>;

  // Makes the file if there is none.
  static absl::StatusOr<Database> Open(const std::filesystem::path& path);

  // Runs each statement of `sql` in turn, with the same parameters.
  absl::Status Run(const char* sql, Parameters parameters = {}, const Visit& visit = nullptr);

  // The integer that a query gives, or 0 if it gives no row.
  absl::StatusOr<uint64_t> Integer(const char* sql);

  // Commits what `work` does, unless it fails.
  absl::Status Transact(const std::function<absl::Status()>& work);

 private:
  explicit Database(sqlite3* connection);

  absl::Status Error(int code) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace lutd
