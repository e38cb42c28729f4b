#include "server/store/sqlite_store.h"

#include <cstring>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "common/checks.h"
#include "common/crc32.h"
#include "lutd/detail/macros.h"
#include "server/store/data_folder.h"
#include "server/store/version_record.h"

namespace lutd {
namespace {

using Row = Database::Row;

uint64_t Crc32Of(std::string_view text) { return Crc32(std::as_bytes(std::span(text))); }

// The file is the only state, so nothing can disagree with it after a failure.
class SqliteStore final : public Store {
 public:
  SqliteStore(DataFolder folder, uint32_t keep_versions)
      : folder_(std::move(folder)), keep_versions_(keep_versions) {}

  absl::Status Start(bool renew_catalog_id) {
    LUTD_RETURN_IF_ERROR(db().Run("SELECT id FROM catalog", {},
                                  [&](const Row& row) { catalog_id_ = row.Bytes(0); }));
    LUTD_ASSIGN_OR_RETURN(const Manifest manifest, List());
    if (!renew_catalog_id) return absl::OkStatus();
    catalog_id_ = NewCatalogId();
    return WriteCatalog(manifest);
  }

  std::string catalog_id() const override { return catalog_id_; }

  absl::StatusOr<uint64_t> Generation() override {
    const std::lock_guard lock(mutex_);
    return db().Integer("SELECT generation FROM catalog");
  }

  absl::StatusOr<Manifest> List() override {
    const std::lock_guard lock(mutex_);
    Manifest manifest;
    LUTD_ASSIGN_OR_RETURN(manifest.generation, Generation());
    LUTD_ASSIGN_OR_RETURN(const uint64_t checksum, db().Integer("SELECT checksum FROM catalog"));
    LUTD_RETURN_IF_ERROR(db().Run(
        "SELECT name, generation FROM versions ORDER BY name, generation", {}, [&](const Row& row) {
          manifest.tables[std::string(row.Bytes(0))].push_back(row.Integer(1));
        }));
    if (checksum == ChecksumOf(catalog_id_, manifest)) return manifest;
    return absl::DataLossError("the list of tables is damaged: its checksum does not match");
  }

  absl::StatusOr<StoredVersion> Open(const VersionKey& key) override {
    const std::lock_guard lock(mutex_);
    absl::StatusOr<VersionRecord> record = absl::NotFoundError("the version is not kept");
    LUTD_RETURN_IF_ERROR(
        db().Run("SELECT record_crc32, record FROM versions WHERE name = ?1 AND generation = ?2",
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

  absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) override {
    const std::lock_guard lock(mutex_);
    Manifest manifest;
    LUTD_RETURN_IF_ERROR(db().Transact([&]() -> absl::Status {
      LUTD_ASSIGN_OR_RETURN(manifest, List());
      LUTD_ASSIGN_OR_RETURN(const auto dropped, manifest.Advance(changes, keep_versions_));
      const StoredVersion::Time now = StoredVersion::Now();
      for (const auto& [name, origin, condition, data] : changes) {
        if (!origin) continue;
        const VersionRecord record{
            {name, manifest.generation}, *origin, now, data->header(), data->crc32()};
        LUTD_RETURN_IF_ERROR(AboutTable(name, Insert(record, *data)));
      }
      // Last, since a page that is freed and used again in one transaction is written twice.
      for (const auto& [name, generation] : dropped) {
        LUTD_RETURN_IF_ERROR(
            db().Run("DELETE FROM versions WHERE name = ?1 AND generation = ?2;"
                     "DELETE FROM chunks WHERE name = ?1 AND generation = ?2",
                     {name, generation}));
      }
      return WriteCatalog(manifest);
    }));
    return manifest.generation;
  }

 private:
  class Chunks final : public TableData {
   public:
    Chunks(SqliteStore& store, VersionRecord record) : store_(store), record_(std::move(record)) {}

    const TableHeader& header() const override { return record_.header; }
    uint32_t crc32() const override { return record_.crc32; }

   private:
    absl::Status Read(uint64_t offset, std::span<std::byte> into) const override {
      const std::lock_guard lock(store_.mutex_);
      bool found = false;
      LUTD_RETURN_IF_ERROR(store_.db().Run(
          "SELECT data FROM chunks WHERE name = ?1 AND generation = ?2 AND start = ?3",
          {record_.key.name, record_.key.generation, offset}, [&](const Row& row) {
            found = row.Bytes(0).size() == into.size();
            if (found) std::memcpy(into.data(), row.Bytes(0).data(), into.size());
          }));
      return found ? absl::OkStatus() : absl::DataLossError("its data is damaged: some is missing");
    }

    SqliteStore& store_;
    const VersionRecord record_;
  };

  Database& db() { return folder_.database; }

  absl::Status Insert(const VersionRecord& record, const TableData& data) {
    const VersionKey& key = record.key;
    const std::string json = record.ToJson();
    LUTD_RETURN_IF_ERROR(db().Run("INSERT INTO versions VALUES (?1, ?2, ?3, ?4)",
                                  {key.name, key.generation, Crc32Of(json), json}));
    return data.ForEachChunk([&](uint64_t offset, std::span<const std::byte> bytes) {
      return db().Run("INSERT INTO chunks VALUES (?1, ?2, ?3, ?4)",
                      {key.name, key.generation, offset, bytes});
    });
  }

  absl::Status WriteCatalog(const Manifest& manifest) {
    return db().Run(
        "UPDATE catalog SET id = ?1, generation = ?2, checksum = ?3",
        {catalog_id_, manifest.generation, uint64_t{ChecksumOf(catalog_id_, manifest)}});
  }

  // Guards the database. Recursive, since a change's data may be this store's own.
  std::recursive_mutex mutex_;
  DataFolder folder_;
  const uint32_t keep_versions_;
  std::string catalog_id_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& folder,
                                                       const SqliteOptions& options) {
  LUTD_ASSIGN_OR_RETURN(DataFolder opened, DataFolder::Open(folder));
  auto store = std::make_unique<SqliteStore>(std::move(opened), options.keep_versions);
  LUTD_RETURN_IF_ERROR(store->Start(options.renew_catalog_id));
  return store;
}

}  // namespace lutd
