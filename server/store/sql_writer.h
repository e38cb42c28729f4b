// Writes versions and histories, within a transaction of a SQL database that the caller commits.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/store/catalog_rows.h"
#include "server/store/chunk_index.h"
#include "server/store/chunks.h"

namespace lutd::store {

class SqlWriter {
 public:
  // Keeps `catalog` up to date, for the caller to write last. Both must outlive the writer.
  SqlWriter(Database& db, CatalogRow& catalog)
      : db_(db), catalog_(catalog), chunks_(db, catalog.next_chunk_id) {}

  // Applies a change at the catalog's generation. Returns the new version's index, if there is one.
  absl::StatusOr<std::shared_ptr<const ChunkIndex>> Apply(const Change& change, Time now,
                                                          const Retention& retention);

  // Removes all that is kept of a table, but for its row in `tables`.
  absl::Status Erase(const std::string& name);
  bool has_erased() const { return has_erased_; }

  // Writes all chunks of the data and of the grid, except those that are the same in `before`.
  absl::StatusOr<ChunkIndex> WriteWhole(const std::string& name, const TableData& data,
                                        const ChunkIndex& before);
  // Comes after the version's chunks.
  absl::Status InsertRecord(const VersionKey& key, uint64_t crc32, std::string_view text);

 private:
  absl::StatusOr<std::shared_ptr<const ChunkIndex>> WriteVersion(const Change& change, Time now);
  absl::Status Drop(const std::string& name, std::span<const uint64_t> generations,
                    const History& kept);

  Database& db_;
  CatalogRow& catalog_;
  ChunkWriter chunks_;
  bool has_erased_ = false;
};

}  // namespace lutd::store
