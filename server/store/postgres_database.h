// A connection to PostgreSQL that never waits long.
#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "server/store/database.h"

struct pg_conn;
struct pg_result;

namespace lutd::store {

// The connection counts as lost if the server is silent for `longest_silence`, or once `closing` is
// requested. From then on every call gives the same UNAVAILABLE at once.
class PostgresDatabase final : public Database {
 public:
  // INVALID_ARGUMENT for a malformed URL. No error shows the password.
  static absl::StatusOr<PostgresDatabase> Connect(const std::string& url, std::stop_token closing,
                                                  std::chrono::seconds longest_silence);

  // Waits for a channel that the connection listens to. Returns false if the time is up.
  absl::StatusOr<bool> AwaitNotification(std::chrono::milliseconds timeout);

  bool is_lost() const { return !loss_.ok(); }
  // Whether the last statement timed out while it waited for a lock.
  bool was_locked_out() const { return was_locked_out_; }

 private:
  PostgresDatabase(pg_conn* connection, std::stop_token closing,
                   std::chrono::seconds longest_silence);

  absl::Status Execute(const char* sql, Parameters parameters, const RowCallback& on_row) override;
  bool Send(const char* sql, Parameters parameters);
  absl::Status Error(const pg_result* result);

  // Waits for the socket, and takes in what has arrived. Returns false if the time is up.
  absl::StatusOr<bool> Poll(int events, std::chrono::milliseconds timeout);
  absl::Status AwaitServer(int events);
  // Closes the connection, and returns the error that all later calls give.
  absl::Status Lose(std::string_view why);
  absl::Status Lose();  // With libpq's last error as the cause.

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::stop_token closing_;
  std::chrono::seconds longest_silence_;
  absl::Status loss_;
  bool was_locked_out_ = false;
};

}  // namespace lutd::store
