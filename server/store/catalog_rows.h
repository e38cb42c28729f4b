// The rows of the SQL tables `catalog`, `tables` and `versions`. Neither database checks its pages
// by default, so each row has a checksum, and reading a damaged one gives DATA_LOSS.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/database.h"
#include "server/store/store.h"
#include "server/store/version_record.h"

namespace lutd::store {

struct CatalogRow {
  static absl::StatusOr<CatalogRow> Read(Database& db);
  absl::Status Write(Database& db) const;

  std::string id = NewCatalogId();
  uint64_t generation = 0;
  uint64_t next_chunk_id = 1;
  Retention retention = {};  // As a daemon was last told.
  // Over the tables that exist. Without them, a damaged page could hide a table. A commit keeps
  // them up to date without reading any table that it does not change.
  uint64_t table_count = 0;
  uint32_t sum_of_crc32s = 0;
};

absl::StatusOr<Manifest> ReadManifest(Database& db);

// Empty if the table has no row. It may have expired.
absl::StatusOr<History> ReadHistory(Database& db, const std::string& name);
// Replaces the table's row, which held `before`, and accounts for that in `catalog`.
absl::Status WriteHistory(Database& db, const std::string& name, const History& before,
                          const History& after, CatalogRow& catalog);

absl::StatusOr<VersionRecord> ReadRecord(Database& db, const VersionKey& key);
// Checks a record of either format against its row.
absl::StatusOr<VersionRecord> CheckRecord(const VersionKey& key, uint64_t crc32,
                                          std::string_view text);

}  // namespace lutd::store
