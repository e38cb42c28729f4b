#include "server/store/format1.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "server/store/sql_writer.h"

namespace lutd::store {
namespace {

constexpr uint64_t kFormat1ChunkBytes = kMiB;

// Reads what there is, unchecked, with zeros for what is missing.
class Format1Version final : public TableData {
 public:
  Format1Version(Database& db, VersionKey key, TableHeader header, uint32_t crc32)
      : db_(db), key_(std::move(key)), header_(std::move(header)), crc32_(crc32) {}

  const TableHeader& header() const override { return header_; }
  uint32_t crc32() const override { return crc32_; }

  absl::Status Read(uint64_t offset, std::span<std::byte> into) const override {
    std::memset(into.data(), 0, into.size());
    return db_.Run(
        "SELECT start, data FROM chunks_1 WHERE name = $1 AND generation = $2 AND start >= $3 AND "
        "start < $4",
        {key_.name, key_.generation, offset - offset % kFormat1ChunkBytes, offset + into.size()},
        [&](const Database::Row& row) {
          const uint64_t start = row.Integer(0);
          const std::string_view chunk = row.Bytes(1);
          const uint64_t first = std::max(start, offset);
          const uint64_t end = std::min(start + chunk.size(), offset + into.size());
          if (first < end) std::memcpy(&into[first - offset], &chunk[first - start], end - first);
        });
  }

 private:
  Database& db_;
  const VersionKey key_;
  const TableHeader header_;
  const uint32_t crc32_;
};

// Returns the version's origin. `index` goes from that of the version before to this one's.
absl::StatusOr<Origin> CopyVersion(Database& from, SqlWriter& writer, const VersionKey& key,
                                   ChunkIndex& index) {
  uint64_t text_crc32 = 0;
  std::string text;
  LUTD_RETURN_IF_ERROR(
      from.Run("SELECT record_crc32, record FROM versions_1 WHERE name = $1 AND generation = $2",
               {key.name, key.generation}, [&](const Database::Row& row) {
                 text_crc32 = row.Integer(0);
                 text = row.Bytes(1);
               }));
  absl::StatusOr<VersionRecord> record = CheckRecord(key, text_crc32, text);
  absl::StatusOr<Grid> grid = GridFromJson(text);
  if (!record.ok() || !grid.ok()) {
    // Nothing says what the bytes mean, but they are kept, and so is the damaged record.
    LUTD_ASSIGN_OR_RETURN(const uint64_t size_bytes,
                          from.Integer("SELECT start + length(data) FROM chunks_1 WHERE name = $1 "
                                       "AND generation = $2 ORDER BY start DESC LIMIT 1",
                                       {key.name, key.generation}));
    const Format1Version bytes(from, key, {{DType::kUint8, {size_bytes}}}, 0);
    LUTD_RETURN_IF_ERROR(writer.WriteWhole(key.name, bytes, {}).status());
    LUTD_RETURN_IF_ERROR(writer.InsertRecord(key, Crc32(text) ^ 1, text));
    return Origin::kPut;
  }
  VersionSummary& summary = record->summary;
  // A table that cannot be interpolated has nothing to clamp, and may have no grid at all.
  if (!IsInteger(summary.spec.dtype) && !IsReal(summary.spec.dtype)) grid->outside = Grid{}.outside;
  const Format1Version data(from, key, {summary.spec, *grid, summary.hot}, summary.crc32);
  LUTD_ASSIGN_OR_RETURN(index, writer.WriteWhole(key.name, data, index));
  summary = VersionSummary::Of(data, summary.commit_time);
  record->root = index.root;
  text = record->ToJson();
  LUTD_RETURN_IF_ERROR(writer.InsertRecord(key, Crc32(text), text));
  return record->origin;
}

}  // namespace

absl::StatusOr<CatalogRow> MigrateFormat1(Database& from, Database& to) {
  CatalogRow catalog;
  uint64_t checksum = 0;
  LUTD_RETURN_IF_ERROR(
      from.Run("SELECT id, generation, checksum FROM catalog_1", {}, [&](const Database::Row& row) {
        catalog.id = row.Bytes(0);
        catalog.generation = row.Integer(1);
        checksum = row.Integer(2);
      }));
  std::map<std::string, std::vector<uint64_t>> tables;
  std::string list = absl::StrCat(catalog.id, " ", catalog.generation, "\n");
  LUTD_RETURN_IF_ERROR(from.Run("SELECT name, generation FROM versions_1 ORDER BY name, generation",
                                {}, [&](const Database::Row& row) {
                                  const std::string name(row.Bytes(0));
                                  tables[name].push_back(row.Integer(1));
                                  absl::StrAppend(&list, name, " ", row.Integer(1), "\n");
                                }));
  if (checksum != Crc32(list)) {
    return absl::DataLossError("the list of tables is damaged: its checksum does not match");
  }

  SqlWriter writer(to, catalog);
  for (const auto& [name, generations] : tables) {
    History history;
    ChunkIndex index;
    for (const uint64_t generation : generations) {
      const absl::StatusOr<Origin> origin = CopyVersion(from, writer, {name, generation}, index);
      if (!origin.ok()) return AboutTable(name, origin.status());
      if (history.is_live()) history.versions.back().end_generation = generation;
      history.versions.push_back({generation, *origin});
    }
    LUTD_RETURN_IF_ERROR(WriteHistory(to, name, {}, history, catalog));
    // Format 1 does not say how many versions it was told to keep.
    catalog.retention.versions = std::max<uint32_t>(catalog.retention.versions, generations.size());
  }
  return catalog;
}

}  // namespace lutd::store
