#include "server/store/sql_store.h"

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "server/store/version_record.h"

namespace lutd::store {
namespace {

using Row = Database::Row;

uint32_t Crc32Of(std::string_view text) { return Crc32(std::as_bytes(std::span(text))); }

absl::Status Insert(Database& db, const VersionRecord& record, const TableData& data) {
  const VersionKey& key = record.key;
  const std::string json = record.ToJson();
  LUTD_RETURN_IF_ERROR(db.Run("INSERT INTO versions VALUES ($1, $2, $3, $4)",
                              {key.name, key.generation, uint64_t{Crc32Of(json)}, json}));
  return data.ForEachChunk([&](uint64_t offset, std::span<const std::byte> bytes) {
    return db.Run("INSERT INTO chunks VALUES ($1, $2, $3, $4)",
                  {key.name, key.generation, offset, bytes});
  });
}

// Deletes one chunk at a time, since a statement that takes long looks like a server that hangs.
absl::Status Delete(Database& db, const VersionKey& key) {
  const auto& [name, generation] = key;
  std::vector<uint64_t> starts;
  LUTD_RETURN_IF_ERROR(db.Run("SELECT start FROM chunks WHERE name = $1 AND generation = $2",
                              {name, generation},
                              [&](const Row& row) { starts.push_back(row.Integer(0)); }));
  for (const uint64_t start : starts) {
    LUTD_RETURN_IF_ERROR(
        db.Run("DELETE FROM chunks WHERE name = $1 AND generation = $2 AND start = $3",
               {name, generation, start}));
  }
  return db.Run("DELETE FROM versions WHERE name = $1 AND generation = $2", {name, generation});
}

absl::Status WriteCatalog(Database& db, const std::string& id, const Manifest& manifest) {
  return db.Run("UPDATE catalog SET id = $1, generation = $2, checksum = $3",
                {id, manifest.generation, uint64_t{ChecksumOf(id, manifest)}});
}

}  // namespace

class SqlStore::Chunks final : public TableData {
 public:
  Chunks(SqlStore& store, VersionRecord record) : store_(store), record_(std::move(record)) {}

  const TableHeader& header() const override { return record_.header; }
  uint32_t crc32() const override { return record_.crc32; }

 private:
  absl::Status Read(uint64_t offset, std::span<std::byte> into) const override {
    LUTD_ASSIGN_OR_RETURN(const Isolation reading, store_.Isolate(Access::kRead));
    bool found = false;
    LUTD_RETURN_IF_ERROR(store_.db().Run(
        "SELECT data FROM chunks WHERE name = $1 AND generation = $2 AND start = $3",
        {record_.key.name, record_.key.generation, offset}, [&](const Row& row) {
          found = row.Bytes(0).size() == into.size();
          if (found) std::memcpy(into.data(), row.Bytes(0).data(), into.size());
        }));
    return found ? absl::OkStatus() : absl::DataLossError("its data is damaged: some is missing");
  }

  SqlStore& store_;
  const VersionRecord record_;
};

absl::Status SqlStore::Start() {
  LUTD_ASSIGN_OR_RETURN(const Isolation isolation,
                        Isolate(options_.renew_catalog_id ? Access::kWrite : Access::kRead));
  LUTD_RETURN_IF_ERROR(
      db().Run("SELECT id FROM catalog", {}, [&](const Row& row) { catalog_id_ = row.Bytes(0); }));
  if (!options_.renew_catalog_id) return List().status();
  LUTD_ASSIGN_OR_RETURN(catalog_id_, RenewCatalogId());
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
  Manifest manifest;
  uint64_t checksum = 0;
  LUTD_RETURN_IF_ERROR(
      db().Run("SELECT generation, checksum FROM catalog", {}, [&](const Row& row) {
        manifest.generation = row.Integer(0);
        checksum = row.Integer(1);
      }));
  LUTD_RETURN_IF_ERROR(db().Run(
      "SELECT name, generation FROM versions ORDER BY name, generation", {}, [&](const Row& row) {
        manifest.tables[std::string(row.Bytes(0))].push_back(row.Integer(1));
      }));
  if (checksum == ChecksumOf(catalog_id_, manifest)) return manifest;
  return absl::DataLossError("the list of tables is damaged: its checksum does not match");
}

absl::StatusOr<StoredVersion> SqlStore::Open(const VersionKey& key) {
  LUTD_ASSIGN_OR_RETURN(const Isolation reading, Isolate(Access::kRead));
  absl::StatusOr<VersionRecord> record = absl::NotFoundError("the version is not kept");
  LUTD_RETURN_IF_ERROR(
      db().Run("SELECT record_crc32, record FROM versions WHERE name = $1 AND generation = $2",
               {key.name, key.generation}, [&](const Row& row) {
                 record = absl::DataLossError("its record is damaged: the CRC-32 does not match");
                 if (row.Integer(0) == Crc32Of(row.Bytes(1)))
                   record = VersionRecord::FromJson(row.Bytes(1));
               }));
  LUTD_RETURN_IF_ERROR(record.status());
  if (record->key != key) return absl::DataLossError("its record is damaged: it is another's");
  return StoredVersion{record->origin, record->commit_time,
                       std::make_shared<Chunks>(*this, *record)};
}

absl::StatusOr<uint64_t> SqlStore::Commit(std::span<const Change> changes) {
  LUTD_ASSIGN_OR_RETURN(const Isolation writing, Isolate(Access::kWrite));
  LUTD_ASSIGN_OR_RETURN(Manifest manifest, List());
  LUTD_ASSIGN_OR_RETURN(const auto dropped, manifest.Advance(changes, options_.keep_versions));
  const StoredVersion::Time now = StoredVersion::Now();
  for (const auto& [name, origin, condition, data] : changes) {
    if (!origin) continue;
    const VersionRecord record{
        {name, manifest.generation}, *origin, now, data->header(), data->crc32()};
    LUTD_RETURN_IF_ERROR(AboutTable(name, Insert(db(), record, *data)));
  }
  // Deletes last, since SQLite writes a page twice if one transaction frees and reuses it.
  for (const VersionKey& key : dropped) LUTD_RETURN_IF_ERROR(Delete(db(), key));
  LUTD_RETURN_IF_ERROR(WriteCatalog(db(), catalog_id_, manifest));
  LUTD_RETURN_IF_ERROR(Finish(manifest.generation));
  is_in_transaction_ = false;
  return manifest.generation;
}

absl::StatusOr<std::string> SqlStore::RenewCatalogId() {
  LUTD_ASSIGN_OR_RETURN(const Manifest manifest, List());
  std::string id = NewCatalogId();
  LUTD_RETURN_IF_ERROR(WriteCatalog(db(), id, manifest));
  LUTD_RETURN_IF_ERROR(db().Run("COMMIT"));
  is_in_transaction_ = false;
  return id;
}

absl::Status CheckFormatVersion(uint64_t format) {
  if (format <= kFormatVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("it has format version ", format,
                                                    ", which is newer than this release's ",
                                                    kFormatVersion, "; upgrade lutd"));
}

uint32_t ChecksumOf(const std::string& catalog_id, const Manifest& manifest) {
  std::string text = absl::StrCat(catalog_id, " ", manifest.generation, "\n");
  for (const auto& [name, generations] : manifest.tables) {
    for (const uint64_t generation : generations)
      absl::StrAppend(&text, name, " ", generation, "\n");
  }
  return Crc32Of(text);
}

}  // namespace lutd::store
