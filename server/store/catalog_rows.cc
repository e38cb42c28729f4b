#include "server/store/catalog_rows.h"

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"

namespace lutd::store {
namespace {

absl::Status DamagedList() {
  return absl::DataLossError("the list of tables is damaged: its checksum does not match");
}

uint64_t ChecksumOf(const CatalogRow& row) {
  return Crc32(absl::StrCat(row.id, " ", row.generation, " ", row.next_chunk_id, " ",
                            row.retention.versions, " ", row.retention.deleted.count(), " ",
                            row.table_count, " ", row.sum_of_crc32s));
}

uint32_t TableCrc32(std::string_view name, uint64_t generation, std::string_view history) {
  return Crc32(absl::StrCat(std::string(name), " ", generation, " ", std::string(history)));
}

}  // namespace

absl::StatusOr<CatalogRow> CatalogRow::Read(Database& db) {
  absl::StatusOr<CatalogRow> catalog = DamagedList();
  LUTD_RETURN_IF_ERROR(db.Run(
      "SELECT catalog_id, generation, next_chunk_id, keep_versions, keep_deleted_ms, table_count, "
      "sum_of_crc32s, checksum FROM catalog",
      {}, [&](const Database::Row& row) {
        const CatalogRow read{
            std::string(row.Bytes(0)),
            row.Integer(1),
            row.Integer(2),
            {static_cast<uint32_t>(row.Integer(3)), std::chrono::milliseconds(row.Integer(4))},
            row.Integer(5),
            static_cast<uint32_t>(row.Integer(6))};
        if (ChecksumOf(read) == row.Integer(7)) catalog = read;
      }));
  return catalog;
}

absl::Status CatalogRow::Write(Database& db) const {
  return db.Run(
      "UPDATE catalog SET catalog_id = $1, generation = $2, next_chunk_id = $3, keep_versions = "
      "$4, "
      "keep_deleted_ms = $5, table_count = $6, sum_of_crc32s = $7, checksum = $8",
      {id, generation, next_chunk_id, uint64_t{retention.versions},
       static_cast<uint64_t>(retention.deleted.count()), table_count, uint64_t{sum_of_crc32s},
       ChecksumOf(*this)});
}

absl::StatusOr<Manifest> ReadManifest(Database& db) {
  LUTD_ASSIGN_OR_RETURN(const CatalogRow catalog, CatalogRow::Read(db));
  Manifest manifest{catalog.generation};
  uint32_t sum = 0;
  LUTD_RETURN_IF_ERROR(db.Run("SELECT name, generation, history FROM tables WHERE deleted_ms = 0",
                              {}, [&](const Database::Row& row) {
                                manifest.tables[std::string(row.Bytes(0))] = row.Integer(1);
                                sum += TableCrc32(row.Bytes(0), row.Integer(1), row.Bytes(2));
                              }));
  if (sum != catalog.sum_of_crc32s || manifest.tables.size() != catalog.table_count) {
    return DamagedList();
  }
  return manifest;
}

absl::StatusOr<History> ReadHistory(Database& db, const std::string& name) {
  absl::StatusOr<History> history = History{};
  bool is_deleted = false;
  LUTD_RETURN_IF_ERROR(
      db.Run("SELECT generation, history, crc32, deleted_ms FROM tables WHERE name = $1", {name},
             [&](const Database::Row& row) {
               const std::string_view text = row.Bytes(1);
               history = TableCrc32(name, row.Integer(0), text) == row.Integer(2)
                             ? HistoryFromJson(text)
                             : absl::DataLossError("its history is damaged");
               is_deleted = row.Integer(0) == 0 && row.Integer(3) != 0;
             }));
  if (history.ok()) return history;
  // No start checks a deleted table, so its damage must not stand in the way of the name. It counts
  // as one version that is set aside, and has no record.
  if (is_deleted) return History{{{0, Origin::kPut, 1, /*is_set_aside=*/true}}, Time::max()};
  return AboutTable(name, history.status());
}

absl::Status WriteHistory(Database& db, const std::string& name, const History& before,
                          const History& after, CatalogRow& catalog) {
  if (before.is_live()) {
    --catalog.table_count;
    catalog.sum_of_crc32s -= TableCrc32(name, before.generation(), HistoryToJson(before));
  }
  if (after.versions.empty()) return db.Run("DELETE FROM tables WHERE name = $1", {name});
  const std::string text = HistoryToJson(after);
  const uint32_t crc32 = TableCrc32(name, after.generation(), text);
  if (after.is_live()) {
    ++catalog.table_count;
    catalog.sum_of_crc32s += crc32;
  }
  const uint64_t deleted_ms = after.deleted_at.value_or(Time()).time_since_epoch().count();
  return db.Run(
      "INSERT INTO tables VALUES ($1, $2, $3, $4, $5) ON CONFLICT (name) DO UPDATE "
      "SET generation = $2, deleted_ms = $3, history = $4, crc32 = $5",
      {name, after.generation(), deleted_ms, text, uint64_t{crc32}});
}

absl::StatusOr<VersionRecord> ReadRecord(Database& db, const VersionKey& key) {
  absl::StatusOr<VersionRecord> record = absl::DataLossError("its record is missing");
  LUTD_RETURN_IF_ERROR(db.Run(
      "SELECT record_crc32, record FROM versions WHERE name = $1 AND generation = $2",
      {key.name, key.generation},
      [&](const Database::Row& row) { record = CheckRecord(key, row.Integer(0), row.Bytes(1)); }));
  return record;
}

absl::StatusOr<VersionRecord> CheckRecord(const VersionKey& key, uint64_t crc32,
                                          std::string_view text) {
  if (crc32 != Crc32(text)) {
    return absl::DataLossError("its record is damaged: the CRC-32 does not match");
  }
  LUTD_ASSIGN_OR_RETURN(VersionRecord record, VersionRecord::FromJson(text));
  if (record.key != key) return absl::DataLossError("its record is damaged: it is another's");
  return record;
}

}  // namespace lutd::store
