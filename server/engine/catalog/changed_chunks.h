// Where a table differs from its earlier versions, so that a client that holds one need not read
// the rest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/sizes.h"
#include "server/store/table_data.h"

namespace lutd::engine {

// Names one version of a table. The CRC-32 tells apart two that have the same generation, as they
// may after a backup was restored by hand.
struct VersionTag {
  uint64_t generation;
  uint32_t crc32;

  bool operator==(const VersionTag&) const = default;
};

// It holds no version, and at most 24 bytes for each chunk of the table.
class ChangedChunks {
 public:
  explicit ChangedChunks(uint64_t table_bytes)
      : table_bytes_(table_bytes), changed_at_(CeilDiv(table_bytes, store::kStoredChunkBytes)) {}

  // Notes that `replaced` gave way at `generation` to a version that differs in those chunks.
  void Add(VersionTag replaced, uint64_t generation, const store::Extents& differences) {
    earlier_.push_back(replaced);
    if (earlier_.size() > changed_at_.size()) earlier_.erase(earlier_.begin());
    for (const store::Extent& extent : differences) {
      for (uint64_t at = extent.offset; at < extent.end(); at += store::kStoredChunkBytes) {
        changed_at_[at / store::kStoredChunkBytes] = generation;
      }
    }
  }

  // The chunks that have changed since that version. Nothing if it is too old, or if this replica
  // skipped it: a chunk may have changed and changed back in between.
  std::optional<store::Extents> Since(VersionTag held) const {
    if (std::ranges::find(earlier_, held) == earlier_.end()) return std::nullopt;
    store::Extents changed;
    for (uint64_t chunk = 0; chunk < changed_at_.size(); ++chunk) {
      const uint64_t offset = chunk * store::kStoredChunkBytes;
      if (changed_at_[chunk] > held.generation) changed.Cover(offset, offset + 1, table_bytes_);
    }
    return changed;
  }

 private:
  uint64_t table_bytes_;
  std::vector<uint64_t> changed_at_;  // For each chunk, the generation of its last change, or 0.
  std::vector<VersionTag> earlier_;   // Oldest first, and no more than there are chunks.
};

}  // namespace lutd::engine
