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
#include "server/store/sql_store.h"

namespace lutd::store {
namespace {

using Row = Database::Row;

constexpr std::chrono::milliseconds kPollInterval{500};  // In case a notification is lost.
constexpr uint64_t kKeptCommits = 100'000;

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

// Chunks are not compressed, which would take longer than all the rest of a commit.
constexpr const char* kPostgresSchema = R"(
  CREATE TABLE catalog (
    format bigint NOT NULL, id text PRIMARY KEY, generation bigint NOT NULL,
    checksum bigint NOT NULL);
  CREATE TABLE versions (
    name text COLLATE "C", generation bigint, record_crc32 bigint NOT NULL, record text NOT NULL,
    PRIMARY KEY (name, generation));
  CREATE TABLE chunks (
    name text COLLATE "C", generation bigint, start bigint, data bytea NOT NULL,
    PRIMARY KEY (name, generation, start));
  ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;
  CREATE TABLE commits (generation bigint PRIMARY KEY, token text NOT NULL);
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

absl::Status CreateUnlessThere(Database& db) {
  // Replicas that start together do this one at a time. The lock's number spells "lutd".
  LUTD_RETURN_IF_ERROR(
      db.Run("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 0;"
             "SELECT pg_advisory_xact_lock(x'6c757464'::bigint)"));
  LUTD_ASSIGN_OR_RETURN(const uint64_t schemas,
                        db.Integer("SELECT count(*) FROM pg_namespace WHERE nspname = 'lutd'"));
  if (schemas == 0) LUTD_RETURN_IF_ERROR(db.Run("CREATE SCHEMA lutd"));
  LUTD_ASSIGN_OR_RETURN(const uint64_t tables,
                        db.Integer("SELECT count(*) FROM pg_tables WHERE schemaname = 'lutd'"));
  if (tables == 0) {
    const std::string id = NewCatalogId();
    LUTD_RETURN_IF_ERROR(db.Run(kPostgresSchema));
    LUTD_RETURN_IF_ERROR(db.Run("INSERT INTO catalog VALUES ($1, $2, 0, $3)",
                                {kFormatVersion, id, uint64_t{ChecksumOf(id, {})}}));
  }
  return db.Run("COMMIT");
}

class PostgresStore final : public SqlStore, Feed {
 public:
  PostgresStore(std::string url, const SqlOptions& options)
      : SqlStore(options), url_(std::move(url)) {}

  absl::Status ConnectAndStart() {
    LUTD_RETURN_IF_ERROR(Connect());
    const auto lock = Lock();
    LUTD_RETURN_IF_ERROR(CreateUnlessThere(*db_));
    return Start();
  }

  Feed* feed() override { return this; }

 private:
  // A database that was restored from a backup reaches the same generations by other transactions.
  // Their random tokens tell the two histories apart.
  struct CommitRow {
    uint64_t generation = 0;
    std::string token = {};
  };

  // Holds no lock while it connects, so that updates are refused meanwhile rather than held up.
  absl::Status Connect() {
    listener_.reset();
    LUTD_ASSIGN_OR_RETURN(auto listener, PostgresDatabase::Connect(url_, closing_.get_token()));
    LUTD_RETURN_IF_ERROR(listener.Run("LISTEN lutd"));
    LUTD_ASSIGN_OR_RETURN(auto db, PostgresDatabase::Connect(url_, closing_.get_token()));
    LUTD_RETURN_IF_ERROR(db.Run(kSessionSettings));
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
    if (is_connected && listener_->AwaitNotification(kPollInterval).ok()) return absl::OkStatus();
    return Connect();
  }

  void Close() override { closing_.request_stop(); }

  absl::Status Begin(Access access) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const absl::Status status = db_->Run(access == Access::kWrite ? kBeginWrite : kBeginRead);
    if (!db_->was_locked_out()) return status.ok() ? CheckHistory() : status;
    db_->Run(kEndFrozenWriter).IgnoreError();  // If it fails, the next Begin reports why.
    return absl::DeadlineExceededError("another replica is committing");
  }

  absl::Status Finish(uint64_t generation) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    CommitRow next{generation, RandomId()};
    LUTD_RETURN_IF_ERROR(
        db_->Run("WITH forgotten AS (DELETE FROM commits WHERE generation = $1 - $2) "
                 "INSERT INTO commits VALUES ($1, $3)",
                 {generation, kKeptCommits, next.token}));
    absl::Status status = db_->Run("NOTIFY lutd; COMMIT");
    if (status.ok()) newest_ = std::move(next);
    if (!db_->is_lost()) return status;
    return MakeError(ErrorReason::kStoreUnavailable, "it is unknown whether generation ",
                     generation, " was committed: ", status.message());
  }

  // Checks that the database's history includes the newest commit that this store has seen.
  absl::Status CheckHistory() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    uint64_t format = 0;
    std::string id;
    uint64_t generation = 0;
    LUTD_RETURN_IF_ERROR(
        db_->Run("SELECT format, id, generation FROM catalog", {}, [&](const Row& row) {
          format = row.Integer(0);
          id = row.Bytes(1);
          generation = row.Integer(2);
        }));
    if (format == 0) return absl::DataLossError("the store is damaged: it has no catalog");
    LUTD_RETURN_IF_ERROR(CheckFormatVersion(format));
    if (!catalog_id().empty() && id != catalog_id()) {
      return absl::AbortedError("the database now has another catalog id");
    }

    std::map<uint64_t, std::string> tokens;
    LUTD_RETURN_IF_ERROR(
        db_->Run("SELECT generation, token FROM commits WHERE generation IN ($1, $2)",
                 {newest_.generation, generation},
                 [&](const Row& row) { tokens[row.Integer(0)] = row.Bytes(1); }));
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
    LUTD_RETURN_IF_ERROR(RenewCatalogId().status());
    return absl::AbortedError(absl::StrCat("the database has lost generation ", newest_.generation,
                                           ", so its catalog now has a new id"));
  }

  const std::string url_;
  std::stop_source closing_;
  std::optional<PostgresDatabase> listener_;  // For the thread that awaits the feed.
  std::unique_ptr<PostgresDatabase> db_ ABSL_GUARDED_BY(mutex_);
  CommitRow newest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url,
                                                         const SqlOptions& options) {
  auto store = std::make_unique<PostgresStore>(url, options);
  LUTD_RETURN_IF_ERROR(store->ConnectAndStart());
  return store;
}

}  // namespace lutd::store
