// Which chunks make up a version. The list is cut into *nodes*, which are chunks themselves, so
// that versions share most of it too.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/chunks.h"
#include "server/store/table_data.h"

namespace lutd::store {

inline constexpr uint64_t kChunksPerNode = 1024;  // Part of the format.

// What a version's record holds of its index.
struct IndexRoot {
  ChunkRefs nodes = {};
  ChunkRefs grid = {};  // Of its text. None for the default grid.
};

struct ChunkIndex {
  // Those of the extent's chunks that the version has.
  std::span<const ChunkRef> ChunksOf(const Extent& extent) const;
  // The CRC-32 of all the data, from those of its chunks.
  uint32_t Crc32OfData(uint64_t table_bytes) const;
  // The chunks that `other` does not have at the same place.
  Extents DifferencesFrom(const ChunkIndex& other, uint64_t table_bytes) const;

  IndexRoot root = {};
  std::vector<std::shared_ptr<const ChunkRefs>> nodes = {};  // One for each of `root.nodes`.
};

// Reads only the nodes that `known` lacks.
absl::StatusOr<ChunkIndex> ReadIndex(Database& db, const std::string& name, const IndexRoot& root,
                                     uint64_t table_bytes, const ChunkIndex& known);

// Writes those chunks of `data`, and the nodes that list them. All others are as in `before`, and
// so is the grid.
absl::StatusOr<ChunkIndex> WriteIndex(ChunkWriter& writer, const std::string& name,
                                      const TableData& data, const Extents& extents,
                                      const ChunkIndex& before);

// Returns the ids of the chunks that only the dropped versions have, some more than once. It reads
// only the nodes at places where they differ from the kept ones, and leaves out whatever a damaged
// node puts in doubt.
absl::StatusOr<std::vector<uint64_t>> ChunksOnlyIn(Database& db, const std::string& name,
                                                   std::span<const IndexRoot> dropped,
                                                   std::span<const IndexRoot> kept);

}  // namespace lutd::store
