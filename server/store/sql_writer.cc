#include "server/store/sql_writer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"

namespace lutd::store {

absl::StatusOr<std::shared_ptr<const ChunkIndex>> SqlWriter::Apply(const Change& change, Time now,
                                                                   const Retention& retention) {
  const std::string& name = change.name;
  LUTD_ASSIGN_OR_RETURN(const History before, ReadHistory(db_, name));
  const bool has_expired = before.HasExpired(now, retention);
  History history = has_expired ? History{} : before;
  LUTD_RETURN_IF_ERROR(history.Check(change));
  const std::vector<uint64_t> dropped = history.Apply(change, catalog_.generation, now, retention);

  if (has_expired || history.versions.empty()) LUTD_RETURN_IF_ERROR(Erase(name));
  std::shared_ptr<const ChunkIndex> index;
  if (change.origin) {
    absl::StatusOr<std::shared_ptr<const ChunkIndex>> written = WriteVersion(change, now);
    if (!written.ok()) return AboutTable(name, written.status());
    index = *std::move(written);
    LUTD_RETURN_IF_ERROR(Drop(name, dropped, history));
  }
  LUTD_RETURN_IF_ERROR(WriteHistory(db_, name, before, history, catalog_));
  return index;
}

absl::Status SqlWriter::Erase(const std::string& name) {
  has_erased_ = true;
  LUTD_RETURN_IF_ERROR(db_.Run("DELETE FROM versions WHERE name = $1", {name}));
  return DiscardAll(db_, name, catalog_.next_chunk_id);
}

absl::StatusOr<ChunkIndex> SqlWriter::WriteWhole(const std::string& name, const TableData& data,
                                                 const ChunkIndex& before) {
  LUTD_ASSIGN_OR_RETURN(ChunkIndex index,
                        WriteIndex(chunks_, name, data, Extents::All(data.size_bytes()), before));
  const Grid& grid = data.header().grid;
  const std::string text = grid == Grid{} ? "" : GridToJson(grid);
  LUTD_ASSIGN_OR_RETURN(index.root.grid,
                        chunks_.Write(name, std::as_bytes(std::span(text)), before.root.grid));
  return index;
}

absl::Status SqlWriter::InsertRecord(const VersionKey& key, uint64_t crc32, std::string_view text) {
  return db_.Run("INSERT INTO versions VALUES ($1, $2, $3, $4, $5)",
                 {key.name, key.generation, catalog_.next_chunk_id, crc32, text});
}

// A rollback writes no chunk at all, and a patch only its differences.
absl::StatusOr<std::shared_ptr<const ChunkIndex>> SqlWriter::WriteVersion(const Change& change,
                                                                          Time now) {
  const Contents& contents = change.contents;
  const TableData& data = *contents.data;
  ChunkIndex index = contents.index ? *contents.index : ChunkIndex{};
  if (change.origin == Origin::kPatch) {
    LUTD_ASSIGN_OR_RETURN(index,
                          WriteIndex(chunks_, change.name, data, contents.differences, index));
  } else if (change.origin == Origin::kPut) {
    LUTD_ASSIGN_OR_RETURN(index, WriteWhole(change.name, data, index));
    if (index.Crc32OfData(data.size_bytes()) != data.crc32()) {
      return absl::DataLossError("its data was damaged on the device: the CRC-32 does not match");
    }
  }
  const VersionRecord record{{change.name, catalog_.generation},
                             change.origin.value_or(Origin::kPut),
                             VersionSummary::Of(data, now),
                             index.root};
  const std::string text = record.ToJson();
  LUTD_RETURN_IF_ERROR(InsertRecord(record.key, Crc32(text), text));
  return std::make_shared<ChunkIndex>(std::move(index));
}

// Where damage leaves it unclear whether a chunk is needed, the chunk stays until the table goes.
absl::Status SqlWriter::Drop(const std::string& name, std::span<const uint64_t> generations,
                             const History& kept) {
  if (generations.empty()) return absl::OkStatus();
  std::vector<IndexRoot> going;
  for (const uint64_t generation : generations) {
    const absl::StatusOr<VersionRecord> record = ReadRecord(db_, {name, generation});
    if (!absl::IsDataLoss(record.status())) LUTD_RETURN_IF_ERROR(record.status());
    if (record.ok()) going.push_back(record->root);
    LUTD_RETURN_IF_ERROR(
        db_.Run("DELETE FROM versions WHERE name = $1 AND generation = $2", {name, generation}));
  }

  std::vector<IndexRoot> staying;
  uint64_t first_safe_id = 0;
  for (const KeptVersion& version : kept.versions) {
    const absl::StatusOr<VersionRecord> record = ReadRecord(db_, {name, version.generation});
    if (record.ok()) {
      staying.push_back(record->root);
      continue;
    }
    if (!absl::IsDataLoss(record.status())) return record.status();
    LUTD_ASSIGN_OR_RETURN(
        const uint64_t end_id,
        db_.Integer("SELECT next_chunk_id FROM versions WHERE name = $1 AND generation = $2",
                    {name, version.generation}));
    first_safe_id = std::max(first_safe_id, end_id == 0 ? UINT64_MAX : end_id);
  }
  LUTD_ASSIGN_OR_RETURN(std::vector<uint64_t> ids, ChunksOnlyIn(db_, name, going, staying));
  std::erase_if(ids, [&](uint64_t id) { return id < first_safe_id; });
  return Discard(db_, name, std::move(ids));
}

}  // namespace lutd::store
