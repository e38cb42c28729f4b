// The SQL tables `chunks`, which holds tables' bytes, and `garbage`, which lists the chunks that
// are yet to be erased.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace lutd::store {

// A chunk never changes, and its id is never used again. Only versions of one table share it.
struct ChunkRef {
  uint64_t id = 0;  // 0 for none.
  uint32_t crc32 = 0;

  bool operator==(const ChunkRef&) const = default;
};
using ChunkRefs = std::vector<ChunkRef>;

// Returns the chunks' bytes, joined. DATA_LOSS if one is missing or damaged.
absl::StatusOr<std::string> ReadChunks(Database& db, const std::string& name,
                                       std::span<const ChunkRef> refs);

// Writes the chunks of one transaction. For each, it erases one chunk of garbage if there is any,
// so the database does not grow while there is.
class ChunkWriter {
 public:
  // Takes ids from `next_id`. Both must outlive the writer.
  ChunkWriter(Database& db, uint64_t& next_id) : db_(db), next_id_(next_id) {}

  // Cuts `bytes` into chunks. Where one has the same bytes as the chunk at its place in `before`,
  // that is used, and nothing is written.
  absl::StatusOr<ChunkRefs> Write(const std::string& name, std::span<const std::byte> bytes,
                                  std::span<const ChunkRef> before);

 private:
  Database& db_;
  uint64_t& next_id_;
  bool may_have_garbage_ = true;
};

// Makes garbage of those chunks, or of all the table's chunks whose ids are below `end_id`. Neither
// reads or writes a chunk, so both are cheap, and work on a full disk.
absl::Status Discard(Database& db, const std::string& name, std::vector<uint64_t> ids);
absl::Status DiscardAll(Database& db, const std::string& name, uint64_t end_id);

absl::StatusOr<Backlog> BacklogOfGarbage(Database& db);

// Erases up to `count` chunks of garbage, first those from `DiscardAll`. Returns false if it ran
// out of them. With `only_forget` they stay in the database, and only stop counting as garbage.
absl::StatusOr<bool> EraseGarbage(Database& db, uint64_t count, bool only_forget = false);

}  // namespace lutd::store
