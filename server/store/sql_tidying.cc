// The part of a SQL store that lets deleted tables expire, and erases what no version needs.
#include <algorithm>
#include <string>
#include <vector>

#include "common/errors.h"
#include "common/macros.h"
#include "server/store/catalog_rows.h"
#include "server/store/sql_store.h"
#include "server/store/sql_writer.h"

namespace lutd::store {
namespace {

// The names that a query gives for the time up to which deletions have expired.
absl::StatusOr<std::vector<std::string>> NamesByExpiry(Database& db, const char* sql,
                                                       const Retention& retention) {
  const uint64_t expired_ms =
      std::max(Now() - retention.deleted, Time()).time_since_epoch().count();
  std::vector<std::string> names;
  LUTD_RETURN_IF_ERROR(db.Run(sql, {expired_ms},
                              [&](const Database::Row& row) { names.emplace_back(row.Bytes(0)); }));
  return names;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SqlStore::ListDeleted() {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  LUTD_ASSIGN_OR_RETURN(const Retention retention, ReadRetention());
  return NamesByExpiry(db(), "SELECT name FROM tables WHERE deleted_ms > $1 ORDER BY name",
                       retention);
}

// Gives only a few, whose removal fits the journal of a full disk.
absl::StatusOr<std::vector<std::string>> SqlStore::ListExpired() {
  LUTD_ASSIGN_OR_RETURN(const Retention retention, ReadRetention());
  return NamesByExpiry(
      db(), "SELECT name FROM tables WHERE deleted_ms > 0 AND deleted_ms <= $1 LIMIT 8", retention);
}

absl::StatusOr<Backlog> SqlStore::ReadBacklog() {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  LUTD_ASSIGN_OR_RETURN(const std::vector<std::string> expired, ListExpired());
  LUTD_ASSIGN_OR_RETURN(const bool has_free_room, HasFreeRoom());
  if (has_free_room || !expired.empty()) return Backlog::kErasure;
  return BacklogOfGarbage(db());
}

absl::StatusOr<Backlog> SqlStore::Tidy(uint64_t budget_bytes) {
  uint64_t erasures = erasures_;
  LUTD_ASSIGN_OR_RETURN(Backlog backlog, ReadBacklog());
  if (backlog != Backlog::kNone && budget_bytes != 0) {
    const auto lock = Lock();  // So that no commit adds garbage before the second look.
    // A transaction needs room for a copy of what it changes, which on a full disk only a small one
    // has. A small one also stops short of a damaged page.
    absl::Status status = TidyOnce(budget_bytes);
    while ((absl::IsResourceExhausted(status) || absl::IsDataLoss(status)) &&
           budget_bytes > kStoredChunkBytes) {
      status = TidyOnce(budget_bytes /= 4);
    }
    if (absl::IsDataLoss(status)) LUTD_RETURN_IF_ERROR(GetPastDamage());
    LUTD_RETURN_IF_ERROR(status);
    erasures = erasures_;
    LUTD_ASSIGN_OR_RETURN(backlog, ReadBacklog());
  }
  if (backlog == Backlog::kErasure || scrubbed_erasures_ >= erasures) return backlog;
  LUTD_RETURN_IF_ERROR(Scrub());
  scrubbed_erasures_ = erasures;
  return backlog;
}

absl::Status SqlStore::TidyOnce(uint64_t budget_bytes) {
  LUTD_ASSIGN_OR_RETURN(const Isolation writing, Isolate(Access::kWrite));
  LUTD_ASSIGN_OR_RETURN(CatalogRow catalog, CatalogRow::Read(db()));
  LUTD_ASSIGN_OR_RETURN(const std::vector<std::string> expired, ListExpired());
  SqlWriter writer(db(), catalog);
  for (const std::string& name : expired) {
    // The column that the query went by has no checksum, and the history has.
    LUTD_ASSIGN_OR_RETURN(const History history, ReadHistory(db(), name));
    const bool has_expired = history.HasExpired(Now(), RetentionGiven(catalog.retention));
    if (has_expired) LUTD_RETURN_IF_ERROR(writer.Erase(name));
    LUTD_RETURN_IF_ERROR(
        WriteHistory(db(), name, history, has_expired ? History{} : history, catalog));
  }
  if (writer.has_erased()) ++erasures_;
  LUTD_RETURN_IF_ERROR(EraseGarbage(db(), CeilDiv(budget_bytes, kStoredChunkBytes)).status());
  LUTD_RETURN_IF_ERROR(ReturnRoom(budget_bytes));
  return CommitQuietly();
}

// A database cannot delete a row on a damaged page. Left in the garbage, such a chunk would fail
// every commit that meets it.
absl::Status SqlStore::GetPastDamage() {
  const auto take_one = [this](bool only_forget) -> absl::Status {
    LUTD_ASSIGN_OR_RETURN(const Isolation writing, Isolate(Access::kWrite));
    LUTD_RETURN_IF_ERROR(EraseGarbage(db(), 1, only_forget).status());
    return CommitQuietly();
  };
  const absl::Status status = take_one(/*only_forget=*/false);
  if (absl::IsDataLoss(status)) LUTD_RETURN_IF_ERROR(take_one(/*only_forget=*/true));
  return WithPrefix(status, "one chunk stays in the database: ");
}

}  // namespace lutd::store
