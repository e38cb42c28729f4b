#include "server/store/chunks.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "server/store/table_data.h"

namespace lutd::store {
namespace {

// The most chunks in one statement. One that takes long looks like a server that hangs.
constexpr size_t kChunksPerStatement = Extent::kMaxBytes / kStoredChunkBytes;

// Calls `visit(i, bytes)` for each of the chunks that is there, whole or not. Chunks whose ids
// follow each other are fetched together.
absl::Status FetchChunks(Database& db, const std::string& name, std::span<const ChunkRef> refs,
                         const auto& visit) {
  for (size_t first = 0, count = 0; first < refs.size(); first += count) {
    const uint64_t first_id = refs[first].id;
    count = 1;
    if (first_id == 0) continue;
    while (count < kChunksPerStatement && first + count < refs.size() &&
           refs[first + count].id == first_id + count) {
      ++count;
    }
    LUTD_RETURN_IF_ERROR(
        db.Run("SELECT id, data FROM chunks WHERE name = $1 AND id >= $2 AND id < $3 ORDER BY id",
               {name, first_id, first_id + count}, [&](const Database::Row& row) {
                 const uint64_t step = row.Integer(0) - first_id;
                 if (step < count) visit(first + step, row.Bytes(1));
               }));
  }
  return absl::OkStatus();
}

// A row of `garbage`. It has a checksum, since a damaged one would erase live chunks.
struct GarbageRun {
  uint64_t crc32() const { return Crc32(absl::StrCat(name, " ", first_id, " ", end_id)); }

  bool is_whole_table() const { return first_id == 0; }

  absl::Status Insert(Database& db) const {
    return db.Run("INSERT INTO garbage VALUES ($1, $2, $3, $4)", {name, first_id, end_id, crc32()});
  }

  std::string name;
  uint64_t first_id;
  uint64_t end_id;
  bool is_damaged = false;
};

// The run to erase next: that of a whole table if there is one, so that no stream of swaps can
// keep a purge waiting.
absl::StatusOr<std::optional<GarbageRun>> NextGarbageRun(Database& db) {
  std::optional<GarbageRun> run;
  LUTD_RETURN_IF_ERROR(db.Run(
      "SELECT * FROM (SELECT * FROM garbage WHERE first_id = 0 LIMIT 1) AS whole_table UNION ALL "
      "SELECT * FROM (SELECT * FROM garbage LIMIT 1) AS any_run ORDER BY first_id LIMIT 1",
      {}, [&](const Database::Row& row) {
        run = {std::string(row.Bytes(0)), row.Integer(1), row.Integer(2)};
        run->is_damaged = run->crc32() != row.Integer(3);
      }));
  return run;
}

}  // namespace

absl::StatusOr<std::string> ReadChunks(Database& db, const std::string& name,
                                       std::span<const ChunkRef> refs) {
  std::string joined;
  joined.reserve(refs.size() * kStoredChunkBytes);
  size_t whole = 0;
  LUTD_RETURN_IF_ERROR(FetchChunks(db, name, refs, [&](size_t i, std::string_view bytes) {
    if (i != whole || Crc32(bytes) != refs[i].crc32) return;
    joined += bytes;
    ++whole;
  }));
  if (whole == refs.size()) return joined;
  return absl::DataLossError(absl::StrCat("its data is damaged: chunk ", refs[whole].id,
                                          " is missing, or its CRC-32 does not match"));
}

absl::StatusOr<ChunkRefs> ChunkWriter::Write(const std::string& name,
                                             std::span<const std::byte> bytes,
                                             std::span<const ChunkRef> before) {
  const auto chunk = [&](size_t i) {
    const std::span<const std::byte> rest = bytes.subspan(i * kStoredChunkBytes);
    return rest.first(std::min(rest.size(), kStoredChunkBytes));
  };
  ChunkRefs refs(CeilDiv(bytes.size(), kStoredChunkBytes));
  ChunkRefs candidates(refs.size());
  for (size_t i = 0; i < refs.size(); ++i) {
    refs[i].crc32 = Crc32(chunk(i));
    if (i < before.size() && before[i].crc32 == refs[i].crc32) candidates[i] = before[i];
  }
  // Different bytes can have the same CRC-32, and the stored ones may have been damaged since.
  LUTD_RETURN_IF_ERROR(FetchChunks(db_, name, candidates, [&](size_t i, std::string_view stored) {
    if (stored.size() == chunk(i).size() &&
        std::memcmp(stored.data(), chunk(i).data(), stored.size()) == 0) {
      refs[i] = candidates[i];
    }
  }));

  for (size_t i = 0; i < refs.size();) {
    std::string sql = "INSERT INTO chunks VALUES ";
    std::vector<Database::Parameter> parameters = {name};
    uint64_t count = 0;
    for (; i < refs.size() && count < kChunksPerStatement; ++i) {
      if (refs[i].id != 0) continue;
      refs[i].id = next_id_++;
      parameters.insert(parameters.end(), {refs[i].id, chunk(i)});
      absl::StrAppend(&sql, count++ == 0 ? "" : ", ", "($1, $", parameters.size() - 1, ", $",
                      parameters.size(), ")");
    }
    if (count == 0) break;
    if (may_have_garbage_) {
      LUTD_ASSIGN_OR_RETURN(may_have_garbage_, EraseGarbage(db_, count));
    }
    LUTD_RETURN_IF_ERROR(db_.Run(sql.c_str(), parameters));
  }
  return refs;
}

absl::Status Discard(Database& db, const std::string& name, std::vector<uint64_t> ids) {
  std::ranges::sort(ids);
  for (auto id = ids.begin(); id != ids.end();) {
    GarbageRun run{name, *id, *id};
    for (; id != ids.end() && *id <= run.end_id; ++id) run.end_id = *id + 1;
    LUTD_RETURN_IF_ERROR(run.Insert(db));
  }
  return absl::OkStatus();
}

absl::Status DiscardAll(Database& db, const std::string& name, uint64_t end_id) {
  LUTD_RETURN_IF_ERROR(db.Run("DELETE FROM garbage WHERE name = $1", {name}));
  return GarbageRun{name, 0, end_id}.Insert(db);
}

absl::StatusOr<Backlog> BacklogOfGarbage(Database& db) {
  LUTD_ASSIGN_OR_RETURN(const std::optional<GarbageRun> run, NextGarbageRun(db));
  if (!run) return Backlog::kNone;
  return run->is_whole_table() ? Backlog::kErasure : Backlog::kOldVersions;
}

// Erases each run from its end. Those chunks tend to lie at the end of SQLite's file, which can
// then shrink without moving anything.
absl::StatusOr<bool> EraseGarbage(Database& db, uint64_t count, bool only_forget) {
  while (count > 0) {
    LUTD_ASSIGN_OR_RETURN(std::optional<GarbageRun> run, NextGarbageRun(db));
    if (!run) return false;
    LUTD_RETURN_IF_ERROR(db.Run("DELETE FROM garbage WHERE name = $1 AND first_id = $2",
                                {run->name, run->first_id}));
    const uint64_t wanted = std::min(count, kChunksPerStatement);
    std::vector<uint64_t> ids;
    if (!run->is_damaged) {
      LUTD_RETURN_IF_ERROR(
          db.Run("SELECT id FROM chunks WHERE name = $1 AND id >= $2 AND id < $3 ORDER BY id DESC "
                 "LIMIT $4",
                 {run->name, run->first_id, run->end_id, wanted},
                 [&](const Database::Row& row) { ids.push_back(row.Integer(0)); }));
    }
    count -= std::max<uint64_t>(ids.size(), 1);
    if (ids.empty()) continue;
    if (!only_forget) {
      LUTD_RETURN_IF_ERROR(db.Run("DELETE FROM chunks WHERE name = $1 AND id >= $2 AND id < $3",
                                  {run->name, ids.back(), run->end_id}));
    }
    run->end_id = ids.back();
    if (ids.size() == wanted && run->end_id > run->first_id) LUTD_RETURN_IF_ERROR(run->Insert(db));
  }
  return true;
}

}  // namespace lutd::store
