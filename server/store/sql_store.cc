#include "server/store/sql_store.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "server/store/catalog_rows.h"
#include "server/store/sql_writer.h"

namespace lutd::store {

class SqlStore::StoredData final : public TableData {
 public:
  StoredData(SqlStore& store, std::string name, TableHeader header, uint32_t crc32,
             std::shared_ptr<const ChunkIndex> index)
      : store_(store),
        name_(std::move(name)),
        header_(std::move(header)),
        crc32_(crc32),
        index_(std::move(index)) {}

  const TableHeader& header() const override { return header_; }
  uint32_t crc32() const override { return crc32_; }

  absl::Status Read(uint64_t offset, std::span<std::byte> into) const override {
    LUTD_ASSIGN_OR_RETURN(const Isolation reading, store_.Isolate(Access::kRead));
    LUTD_ASSIGN_OR_RETURN(const std::string bytes,
                          ReadChunks(store_.db(), name_, index_->ChunksOf({offset, into.size()})));
    if (bytes.size() != into.size()) return absl::DataLossError("its data does not fit its shape");
    std::memcpy(into.data(), bytes.data(), bytes.size());
    return absl::OkStatus();
  }

 private:
  SqlStore& store_;
  const std::string name_;
  const TableHeader header_;
  const uint32_t crc32_;
  const std::shared_ptr<const ChunkIndex> index_;
};

absl::Status SqlStore::Start() {
  // A write waits for the commits of other replicas, however long they take.
  const auto write = [this](const auto& work) {
    for (;;) {
      const absl::StatusOr<Isolation> writing = Isolate(Access::kWrite);
      if (!absl::IsDeadlineExceeded(writing.status()))
        return writing.ok() ? work() : writing.status();
    }
  };
  const auto lock = Lock();
  LUTD_RETURN_IF_ERROR(List().status());
  if (options_.recover) {
    LUTD_RETURN_IF_ERROR(
        write([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return RenewCatalog(); }));
  }
  if (options_.keep_versions || options_.keep_deleted) {
    LUTD_RETURN_IF_ERROR(write([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) -> absl::Status {
      LUTD_ASSIGN_OR_RETURN(CatalogRow catalog, CatalogRow::Read(db()));
      const Retention stored = std::exchange(catalog.retention, RetentionGiven(catalog.retention));
      if (stored == catalog.retention) return absl::OkStatus();
      LUTD_RETURN_IF_ERROR(catalog.Write(db()));
      return CommitQuietly();
    }));
  }
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  LUTD_ASSIGN_OR_RETURN(const CatalogRow catalog, CatalogRow::Read(db()));
  catalog_id_ = catalog.id;
  // The last daemon may have ended in the middle of a purge.
  if (ReadBacklog().value_or(Backlog::kNone) == Backlog::kErasure) ++erasures_;
  return absl::OkStatus();
}

absl::StatusOr<Store::Isolation> SqlStore::Isolate(Access access) {
  Lock().release();  // The isolation's deleter unlocks it.
  Isolation isolation(this, [this](void* /*unused*/) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // If ROLLBACK fails, the database has rolled back already, or will before it is next read.
    if (--isolations_ == 0 && is_in_transaction_) db().Run("ROLLBACK").IgnoreError();
    mutex_.unlock();
  });
  if (isolations_++ == 0) {
    is_in_transaction_ = true;
    LUTD_RETURN_IF_ERROR(Begin(access));
  }
  return isolation;
}

absl::StatusOr<uint64_t> SqlStore::Generation() {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  return db().Integer("SELECT generation FROM catalog");
}

absl::StatusOr<Manifest> SqlStore::List() {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  return ReadManifest(db());
}

absl::StatusOr<History> SqlStore::HistoryOf(const std::string& name) {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  LUTD_ASSIGN_OR_RETURN(History history, ReadHistory(db(), name));
  if (!history.deleted_at) return history;
  LUTD_ASSIGN_OR_RETURN(const Retention retention, ReadRetention());
  return history.HasExpired(Now(), retention) ? History{} : history;
}

absl::StatusOr<VersionSummary> SqlStore::Describe(const VersionKey& key) {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  LUTD_ASSIGN_OR_RETURN(const VersionRecord record, ReadRecord(db(), key));
  return record.summary;
}

absl::StatusOr<Contents> SqlStore::Open(const VersionKey& key, const Contents& held) {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  LUTD_ASSIGN_OR_RETURN(const VersionRecord record, ReadRecord(db(), key));
  const VersionSummary& summary = record.summary;
  const uint64_t size_bytes = DataBytes(summary.spec, summary.schema);
  const ChunkIndex known = held.index ? *held.index : ChunkIndex{};
  LUTD_ASSIGN_OR_RETURN(ChunkIndex read, ReadIndex(db(), key.name, record.root, size_bytes, known));
  const auto index = std::make_shared<ChunkIndex>(std::move(read));
  if (index->Crc32OfData(size_bytes) != summary.crc32) {
    return absl::DataLossError("its data is damaged: the CRC-32 does not match");
  }

  TableHeader header{.spec = summary.spec, .hot = summary.hot, .schema = summary.schema};
  if (held.index && known.root.grid == record.root.grid) {
    header.grid = held.data->header().grid;
  } else if (!record.root.grid.empty()) {
    LUTD_ASSIGN_OR_RETURN(const std::string text, ReadChunks(db(), key.name, record.root.grid));
    LUTD_ASSIGN_OR_RETURN(header.grid, GridFromJson(text));
  }
  return Contents{
      std::make_shared<StoredData>(*this, key.name, std::move(header), summary.crc32, index), index,
      held.data, index->DifferencesFrom(known, size_bytes)};
}

absl::StatusOr<Committed> SqlStore::Commit(std::span<const Change> changes) {
  absl::StatusOr<Committed> committed = Write(changes);
  if (ReasonOf(committed.status()) != ErrorReason::kOutOfCapacity) return committed;
  return MakeError(ErrorReason::kOutOfCapacity, committed.status().message(),
                   "; a deleted table keeps its room until `lutctl rm --purge` erases it");
}

absl::StatusOr<Committed> SqlStore::Write(std::span<const Change> changes) {
  LUTD_ASSIGN_OR_RETURN(const Isolation writing, Isolate(Access::kWrite));
  LUTD_ASSIGN_OR_RETURN(CatalogRow catalog, CatalogRow::Read(db()));
  Committed committed{++catalog.generation, {}};
  SqlWriter writer(db(), catalog);
  const Time now = Now();
  for (const Change& change : changes) {
    LUTD_ASSIGN_OR_RETURN(committed.indexes.emplace_back(),
                          writer.Apply(change, now, RetentionGiven(catalog.retention)));
  }
  LUTD_RETURN_IF_ERROR(CheckTableCount(catalog.table_count));
  LUTD_RETURN_IF_ERROR(catalog.Write(db()));
  const absl::Status status = Finish(catalog.generation);
  if (writer.has_erased()) ++erasures_;
  LUTD_RETURN_IF_ERROR(status);
  is_in_transaction_ = false;
  return committed;
}

// A condition on a generation that the store has lost must never be met again, even if one backup
// is restored twice. So the generation goes at least to the clock's milliseconds.
absl::Status SqlStore::RenewCatalog() {
  constexpr uint64_t kLeastJump = 1'000'000'000;
  LUTD_ASSIGN_OR_RETURN(CatalogRow catalog, CatalogRow::Read(db()));
  LUTD_ASSIGN_OR_RETURN(const Manifest manifest, ReadManifest(db()));
  catalog.id = NewCatalogId();
  catalog.generation =
      std::max<uint64_t>(catalog.generation + kLeastJump, Now().time_since_epoch().count());
  for (const auto& [name, generation] : manifest.tables) {
    LUTD_ASSIGN_OR_RETURN(const History before, ReadHistory(db(), name));
    History after = before;
    after.jumps.emplace_back(manifest.generation, catalog.generation);
    LUTD_RETURN_IF_ERROR(WriteHistory(db(), name, before, after, catalog));
  }
  LUTD_RETURN_IF_ERROR(catalog.Write(db()));
  return CommitQuietly();
}

absl::Status SqlStore::CommitQuietly() {
  LUTD_RETURN_IF_ERROR(db().Run("COMMIT"));
  is_in_transaction_ = false;
  return absl::OkStatus();
}

Retention SqlStore::RetentionGiven(const Retention& stored) const {
  return {options_.keep_versions.value_or(std::max(stored.versions, Retention{}.versions)),
          options_.keep_deleted.value_or(std::max(stored.deleted, Retention{}.deleted))};
}

absl::StatusOr<Retention> SqlStore::ReadRetention() {
  LUTD_ASSIGN_OR_RETURN(const CatalogRow catalog, CatalogRow::Read(db()));
  return RetentionGiven(catalog.retention);
}

absl::Status CheckFormatVersion(uint64_t format) {
  if (format <= kFormatVersion) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat("the store has format version ", format,
                                         ", which is newer than this release's ", kFormatVersion,
                                         "; upgrade lutd"));
}

absl::Status AboutMigration(const absl::Status& status) {
  absl::Status told = WithPrefix(status, "it cannot migrate from format 1, and is unchanged: ");
  if (ReasonOf(status) != ErrorReason::kOutOfCapacity) return told;
  return MakeError(ErrorReason::kOutOfCapacity, told.message(),
                   "; free as much room as its tables take, and start again");
}

}  // namespace lutd::store
