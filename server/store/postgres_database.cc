#include "server/store/postgres_database.h"

#include <endian.h>
#include <libpq-fe.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"

namespace lutd::store {
namespace {

constexpr std::chrono::milliseconds kTick{50};  // How soon a wait notices `closing`.

// The server's numbers for its types, and for values that travel as bytes rather than as text.
constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr Oid kText = 25;
constexpr int kBinary = 1;

class PostgresRow final : public Database::Row {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  uint64_t Integer(int column) const override {
    const std::string_view bytes = Bytes(column);
    uint64_t big_endian = 0;
    if (bytes.size() == sizeof big_endian) std::memcpy(&big_endian, bytes.data(), bytes.size());
    return be64toh(big_endian);
  }

  std::string_view Bytes(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

// Refuses the URLs whose password libpq would show in an error: one that it cannot parse, and one
// with an unescaped @ or / in the password, part of which it would take for a host or a port.
absl::Status CheckUrl(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    return Invalid("the URL must start with postgresql://");
  }
  const size_t at = url.rfind('@');
  const bool is_plain =
      at == std::string::npos || at == url.find_first_of("@/?", url.find(':') + 3);
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (is_plain && parsed) return absl::OkStatus();
  return Invalid(
      "the URL is not like postgresql://USER@HOST:PORT/DATABASE?OPTION=VALUE, with options that "
      "libpq knows; within a part, write @ / ? & = % as %40 %2F %3F %26 %3D %25");
}

std::string OneLine(const char* text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " ");
}

}  // namespace

PostgresDatabase::PostgresDatabase(PGconn* connection, std::stop_token closing,
                                   std::chrono::seconds longest_silence)
    : connection_(connection, PQfinish),
      closing_(std::move(closing)),
      longest_silence_(longest_silence) {}

absl::StatusOr<PostgresDatabase> PostgresDatabase::Connect(const std::string& url,
                                                           std::stop_token closing,
                                                           std::chrono::seconds longest_silence) {
  LUTD_RETURN_IF_ERROR(CheckUrl(url));
  // The URL overrides the options before it, and not those after. Only a primary will do: a standby
  // lags, and so would seem to have lost transactions.
  const std::vector<std::pair<const char*, const char*>> options = {
      {"fallback_application_name", "lutd"},  {"connect_timeout", "3"}, {"keepalives_idle", "10"},
      {"keepalives_interval", "5"},           {"dbname", url.c_str()},  {"client_encoding", "UTF8"},
      {"target_session_attrs", "read-write"}, {nullptr, nullptr}};
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options) {
    keys.push_back(key);
    values.push_back(value);
  }
  // Connects in blocking mode, since only then does libpq go on to the next host after a timeout.
  PGconn* const connection = PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1);
  PostgresDatabase database(connection, std::move(closing), longest_silence);
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0) {
    return database.Lose();
  }
  PQsetNoticeProcessor(connection, [](void* /*unused*/, const char* /*notice*/) {}, nullptr);
  return database;
}

absl::StatusOr<bool> PostgresDatabase::AwaitNotification(std::chrono::milliseconds timeout) {
  LUTD_RETURN_IF_ERROR(loss_);
  LUTD_ASSIGN_OR_RETURN(const bool has_news, Poll(POLLIN, timeout));
  while (PGnotify* const notification = PQnotifies(connection_.get())) PQfreemem(notification);
  return has_news;
}

absl::Status PostgresDatabase::Execute(const char* sql, Parameters parameters,
                                       const RowCallback& on_row) {
  was_locked_out_ = false;
  LUTD_RETURN_IF_ERROR(loss_);
  PGconn* const connection = connection_.get();
  const bool is_script = parameters.empty() && !on_row;
  if (!(is_script ? PQsendQuery(connection, sql) != 0 : Send(sql, parameters))) return Lose();
  while (const int unsent = PQflush(connection)) {
    LUTD_RETURN_IF_ERROR(unsent < 0 ? Lose() : AwaitServer(POLLIN | POLLOUT));
  }
  for (absl::Status status;;) {
    while (PQisBusy(connection) != 0) LUTD_RETURN_IF_ERROR(AwaitServer(POLLIN));
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(PQgetResult(connection), PQclear);
    if (!result) return PQstatus(connection) == CONNECTION_OK ? status : Lose();
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) status.Update(Error(result.get()));
    for (int row = 0; on_row && row < PQntuples(result.get()); ++row) {
      on_row(PostgresRow(result.get(), row));
    }
  }
}

bool PostgresDatabase::Send(const char* sql, Parameters parameters) {
  std::vector<uint64_t> numbers(parameters.size());
  std::vector<Oid> types(parameters.size());
  std::vector<const char*> values(parameters.size());
  std::vector<int> lengths(parameters.size());
  std::vector<int> formats(parameters.size());
  int count = 0;
  const auto add = [&](Oid type, const void* value, size_t size_bytes) {
    types[count] = type;
    values[count] = static_cast<const char*>(value);
    lengths[count] = static_cast<int>(size_bytes);
    formats[count++] = kBinary;
  };
  for (const auto& parameter : parameters) {
    if (const auto* number = std::get_if<uint64_t>(&parameter)) {
      numbers[count] = htobe64(*number);
      add(kBigint, &numbers[count], sizeof(uint64_t));
    } else if (const auto* text = std::get_if<std::string_view>(&parameter)) {
      add(kText, text->data(), text->size());
    } else {
      const auto bytes = std::get<std::span<const std::byte>>(parameter);
      add(kBytea, bytes.data(), bytes.size());
    }
  }
  return PQsendQueryParams(connection_.get(), sql, count, types.data(), values.data(),
                           lengths.data(), formats.data(), kBinary) != 0;
}

absl::Status PostgresDatabase::Error(const PGresult* result) {
  const char* const state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* const primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const std::string_view code = state != nullptr ? state : "";
  const std::string message = OneLine(primary != nullptr ? primary : PQresultErrorMessage(result));
  was_locked_out_ = code == "55P03";  // lock_not_available
  if (code == "53100") return MakeError(ErrorReason::kOutOfCapacity, "PostgreSQL's disk is full");
  if (code == "XX001" || code == "XX002") {  // data_corrupted, index_corrupted
    return absl::DataLossError(absl::StrCat("the store is damaged: ", message));
  }
  return MakeError(ErrorReason::kStoreUnavailable, "PostgreSQL refuses: ", message);
}

absl::StatusOr<bool> PostgresDatabase::Poll(int events, std::chrono::milliseconds timeout) {
  pollfd socket{PQsocket(connection_.get()), static_cast<int16_t>(events), 0};
  // libpq may have left part of a TLS record unread, of which the socket shows nothing.
  const auto* const tls = static_cast<SSL*>(PQsslStruct(connection_.get(), "OpenSSL"));
  const bool has_unread = tls != nullptr && SSL_pending(tls) > 0;
  for (; timeout.count() > 0; timeout -= kTick) {
    if (closing_.stop_requested()) return Lose("the daemon is shutting down");
    if (!has_unread && poll(&socket, 1, kTick.count()) <= 0) continue;
    if (PQconsumeInput(connection_.get()) == 0) return Lose();
    return true;
  }
  return false;
}

absl::Status PostgresDatabase::AwaitServer(int events) {
  LUTD_ASSIGN_OR_RETURN(const bool is_ready, Poll(events, longest_silence_));
  if (is_ready) return absl::OkStatus();
  return Lose(absl::StrCat("it has not answered for ", longest_silence_.count(), " s"));
}

// Closing the connection makes a server that recovers later roll back, and release its locks.
absl::Status PostgresDatabase::Lose(std::string_view why) {
  loss_ =
      MakeError(ErrorReason::kStoreUnavailable, "PostgreSQL is out of reach: ", std::string(why));
  connection_.reset();
  return loss_;
}

absl::Status PostgresDatabase::Lose() { return Lose(OneLine(PQerrorMessage(connection_.get()))); }

}  // namespace lutd::store
