// A connection to a SQL database, with statuses for its errors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/macros.h"

namespace lutd::store {

// For one thread at a time.
class Database {
 public:
  // Values reach the database only as parameters, and never as SQL text. A statement calls them
  // $1, $2 and so on, and must first mention them in that order.
  using Parameter = std::variant<uint64_t, std::string_view, std::span<const std::byte>>;
  using Parameters = absl::Span<const Parameter>;

  // Valid during one call of a `RowCallback`.
  class Row {
   public:
    virtual uint64_t Integer(int column) const = 0;
    virtual std::string_view Bytes(int column) const = 0;  // Of a text or a blob.

   protected:
    ~Row() = default;
  };
  using RowCallback = std::function<void(const Row&)>;

  virtual ~Database() = default;

  // `sql` may hold several statements, if there are no parameters and no callback.
  absl::Status Run(const char* sql, Parameters parameters = {},
                   const RowCallback& on_row = nullptr) {
    return Execute(sql, parameters, on_row);
  }

  // The integer that a query gives, or 0 if it gives no row.
  absl::StatusOr<uint64_t> Integer(const char* sql, Parameters parameters = {}) {
    uint64_t value = 0;
    LUTD_RETURN_IF_ERROR(Run(sql, parameters, [&](const Row& row) { value = row.Integer(0); }));
    return value;
  }

 private:
  virtual absl::Status Execute(const char* sql, Parameters parameters,
                               const RowCallback& on_row) = 0;
};

}  // namespace lutd::store
