// The store in PostgreSQL.
#include <chrono>
#include <map>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/random_id.h"
#include "server/store/postgres_database.h"
#include "server/store/postgres_schema.h"
#include "server/store/sql_store.h"

namespace lutd::store {
namespace {

constexpr std::chrono::milliseconds kPollInterval{500};  // In case a notification is lost.
constexpr uint64_t kKeptCommits = 100'000;

// How long the server may take over a statement: any of the daily work, and one of a migration or
// a vacuum.
constexpr std::chrono::seconds kLongestSilence{5};
constexpr std::chrono::hours kLongestMaintenance{1};

// A replica that freezes or vanishes in the middle of a transaction must not keep the others out.
constexpr const char* kSessionSettings = R"(
  SET search_path = lutd;
  SET synchronous_commit = on;
  SET lock_timeout = '1s';
  SET idle_in_transaction_session_timeout = '30s';
  SET tcp_keepalives_idle = 10;
  SET tcp_keepalives_interval = 5;
  SET tcp_keepalives_count = 4;
)";

// A reader's snapshot keeps the versions that other replicas drop meanwhile. A writer needs none,
// since it holds the catalog's row, but must see what was committed while it waited for that.
constexpr const char* kBeginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
constexpr const char* kBeginWrite =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM catalog FOR UPDATE";

// Ends a replica's session that has held the write lock for 30 s while waiting for that replica. No
// timeout of PostgreSQL's own does so if the replica froze in the middle of a message.
constexpr const char* kEndFrozenWriter = R"(
  ROLLBACK;
  SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
  WHERE datname = current_database() AND usename = current_user
    AND relation = 'catalog'::regclass AND mode = 'RowShareLock' AND granted
    AND wait_event_type = 'Client' AND state_change < now() - interval '30s';
)";

// libpq makes sure of a primary only when it connects, and a switchover may leave sessions open.
constexpr const char* kIsReadOnly =
    "SELECT current_setting('transaction_read_only')::bool::int::bigint";

// Such a commit keeps the catalog's row, even after its replica has given up and disconnected.
constexpr const char* kCountStuckCommits = R"(
  SELECT count(*) FROM pg_stat_activity
  WHERE usename = current_user AND wait_event = 'SyncRep' AND state_change < now() - interval '5s'
)";

class PostgresStore final : public SqlStore, Feed {
 public:
  PostgresStore(std::string url, const SqlOptions& options)
      : SqlStore(options), url_(std::move(url)) {}

  absl::Status ConnectAndStart() {
    LUTD_RETURN_IF_ERROR(Connect());
    const auto lock = Lock();
    LUTD_ASSIGN_OR_RETURN(const bool is_prepared, IsSchemaPrepared(*db_));
    if (!is_prepared) {
      LUTD_ASSIGN_OR_RETURN(PostgresDatabase patient, OpenSession(kLongestMaintenance));
      LUTD_RETURN_IF_ERROR(PrepareSchema(patient, options_));
    }
    return Start();
  }

  std::string location() const override { return "postgresql"; }
  Feed* feed() override { return this; }

 private:
  // A database that was restored from a backup reaches the same generations by other transactions.
  // Their random tokens tell the two histories apart.
  struct CommitRow {
    uint64_t generation = 0;
    std::string token = {};
  };

  absl::StatusOr<PostgresDatabase> OpenSession(std::chrono::seconds longest_silence) const {
    LUTD_ASSIGN_OR_RETURN(auto db,
                          PostgresDatabase::Connect(url_, closing_.get_token(), longest_silence));
    LUTD_RETURN_IF_ERROR(db.Run(kSessionSettings));
    return db;
  }

  // Holds no lock while it connects, so that updates are refused meanwhile rather than held up.
  absl::Status Connect() {
    listener_.reset();
    LUTD_ASSIGN_OR_RETURN(auto listener, OpenSession(kLongestSilence));
    LUTD_RETURN_IF_ERROR(listener.Run("LISTEN lutd"));
    LUTD_ASSIGN_OR_RETURN(auto db, OpenSession(kLongestSilence));
    listener_ = std::move(listener);
    const auto lock = Lock();
    db_ = std::make_unique<PostgresDatabase>(std::move(db));
    return absl::OkStatus();
  }

  Database& db() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return *db_; }

  absl::Status Await() override {
    auto lock = Lock();
    const bool is_connected = listener_ && !db_->is_lost();
    lock.unlock();
    if (!is_connected) return Connect();
    const absl::StatusOr<bool> is_notified = listener_->AwaitNotification(kPollInterval);
    if (!is_notified.ok()) return Connect();
    if (*is_notified) return absl::OkStatus();

    // A server is also silent if it can commit nothing.
    lock.lock();
    LUTD_ASSIGN_OR_RETURN(const uint64_t is_read_only, db_->Integer(kIsReadOnly));
    if (is_read_only == 0) return CheckStandby();
    lock.unlock();
    return Connect();
  }

  absl::Status CheckStandby() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    LUTD_ASSIGN_OR_RETURN(const uint64_t stuck, db_->Integer(kCountStuckCommits));
    if (stuck == 0) return absl::OkStatus();
    return MakeError(ErrorReason::kStoreUnavailable,
                     "PostgreSQL is waiting for a synchronous standby");
  }

  void Close() override { closing_.request_stop(); }

  absl::Status Begin(Access access) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    LUTD_RETURN_IF_ERROR(final_error_);
    absl::Status status = db_->Run(access == Access::kWrite ? kBeginWrite : kBeginRead);
    if (!db_->was_locked_out()) {
      if (status.ok()) status = CheckHistory();
      if (absl::IsAborted(status)) final_error_ = status;
      return status;
    }
    db_->Run(kEndFrozenWriter).IgnoreError();  // If it fails, the next statement reports why.
    LUTD_RETURN_IF_ERROR(CheckStandby());
    return absl::DeadlineExceededError("another replica is committing");
  }

  absl::Status Finish(uint64_t generation) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    CommitRow next{generation, RandomId()};
    LUTD_RETURN_IF_ERROR(
        db_->Run("WITH forgotten AS (DELETE FROM tokens WHERE generation <= $1 - $2) "
                 "INSERT INTO tokens VALUES ($1, $3)",
                 {generation, kKeptCommits, next.token}));
    absl::Status status = db_->Run("NOTIFY lutd; COMMIT");
    if (status.ok()) newest_ = std::move(next);
    if (!db_->is_lost()) return status;
    return MakeError(ErrorReason::kStoreUnavailable, "it is unknown whether generation ",
                     generation, " was committed: ", status.message());
  }

  // Has PostgreSQL free the deleted rows now. If that fails, its autovacuum will.
  absl::Status Scrub() override {
    absl::StatusOr<PostgresDatabase> patient = OpenSession(kLongestMaintenance);
    if (patient.ok()) patient->Run("VACUUM chunks, versions").IgnoreError();
    return absl::OkStatus();
  }

  // Checks that the database's history includes the newest commit that this store has seen.
  absl::Status CheckHistory() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    LUTD_ASSIGN_OR_RETURN(const uint64_t format, ReadSchemaFormat(*db_));
    if (format == 0) return absl::DataLossError("the store is damaged: it has no catalog");
    LUTD_RETURN_IF_ERROR(CheckFormatVersion(format));
    if (format < kFormatVersion) {
      return absl::AbortedError("the database now holds a backup in an earlier format");
    }
    std::string id;
    uint64_t generation = 0;
    LUTD_RETURN_IF_ERROR(
        db_->Run("SELECT catalog_id, generation FROM catalog", {}, [&](const Database::Row& row) {
          id = row.Bytes(0);
          generation = row.Integer(1);
        }));
    if (!catalog_id().empty() && id != catalog_id()) {
      return absl::AbortedError("the database now has another catalog id");
    }

    std::map<uint64_t, std::string> tokens;
    LUTD_RETURN_IF_ERROR(
        db_->Run("SELECT generation, token FROM tokens WHERE generation IN ($1, $2)",
                 {newest_.generation, generation},
                 [&](const Database::Row& row) { tokens[row.Integer(0)] = row.Bytes(1); }));
    if (tokens[newest_.generation] == newest_.token) {
      newest_ = {generation, tokens[generation]};
      return absl::OkStatus();
    }
    if (generation >= newest_.generation + kKeptCommits) {
      return absl::AbortedError("the database has gone too far ahead to be recognised");
    }
    // A commit was lost. A new catalog id tells clients, and replicas that started since.
    LUTD_RETURN_IF_ERROR(db_->Run("ROLLBACK"));
    LUTD_RETURN_IF_ERROR(db_->Run(kBeginWrite));
    LUTD_RETURN_IF_ERROR(RenewCatalog());
    return absl::AbortedError(absl::StrCat("the database has lost generation ", newest_.generation,
                                           ", so its catalog now has a new id"));
  }

  const std::string url_;
  std::stop_source closing_;
  std::optional<PostgresDatabase> listener_;  // For the thread that awaits the feed.
  std::unique_ptr<PostgresDatabase> db_ ABSL_GUARDED_BY(mutex_);
  CommitRow newest_ ABSL_GUARDED_BY(mutex_);
  absl::Status final_error_ ABSL_GUARDED_BY(mutex_);  // So that every thread hears the first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url,
                                                         const SqlOptions& options) {
  auto store = std::make_unique<PostgresStore>(url, options);
  LUTD_RETURN_IF_ERROR(store->ConnectAndStart());
  return store;
}

}  // namespace lutd::store
