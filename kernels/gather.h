// The gather, one tile at a time.
//
// A tile is a run of the output's bytes, so its cost is bounded whatever the row size. The block
// first stages the tile's indices in shared memory, in one trip over the bus. Each thread then
// builds whole vectors of output out of the widest words that divide a row.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/core/sizes.h"
#include "kernels/indices.h"
#include "kernels/job.h"
#include "kernels/portable.h"
#include "kernels/table_ref.h"

namespace lutd {

inline constexpr uint32_t kMaxTileOutputBytes = 16 * kKiB;
inline constexpr uint32_t kMaxTileIndexBytes = 8 * kKiB;

// Either end of a tile may add the index of a part row, and the rest of that index's vector.
inline constexpr uint32_t kStageBytes = kMaxTileIndexBytes + 4 * kVectorBytes;

// Rows of no bytes still have their indices checked, so they are tiled as if they had one.
constexpr uint32_t TiledRowBytes(const Job& job) {
  return job.table.row_bytes == 0 ? 1 : job.table.row_bytes;
}

// Sets `tile_bytes` and `tiles` from the rest of the job.
constexpr void CutIntoTiles(Job& job) {
  const uint64_t row_bytes = TiledRowBytes(job);
  const uint64_t tile_bytes = std::min<uint64_t>(
      kMaxTileOutputBytes, kMaxTileIndexBytes / job.index_type.size_bytes * row_bytes);
  job.tile_bytes = static_cast<uint32_t>(tile_bytes);
  job.tiles = static_cast<uint32_t>(CeilDiv(job.count * row_bytes, tile_bytes));
}

struct Tile {
  constexpr Tile(const Job& job, uint32_t number) {
    const uint32_t row_bytes = TiledRowBytes(job);
    offset = uint64_t{number} * job.tile_bytes;
    size_bytes =
        static_cast<uint32_t>(std::min<uint64_t>(job.tile_bytes, job.count * row_bytes - offset));
    first_index = offset / row_bytes;
    skip_bytes = static_cast<uint32_t>(offset - first_index * row_bytes);
    indices = CeilDiv(skip_bytes + size_bytes, row_bytes);
  }

  // A row that several tiles share counts for the first of them.
  constexpr uint32_t lookups() const { return skip_bytes == 0 ? indices : indices - 1; }

  uint64_t offset;  // In the output.
  uint32_t size_bytes;
  uint64_t first_index;
  uint32_t skip_bytes;  // Of the first row, which earlier tiles wrote.
  uint32_t indices;
};

template <class Word, class Block>
LUTD_DEVICE void CopyRows(const Block& block, const Job& job, const Tile& tile,
                          const TableRef<Block>& table, IndexReader& indices) {
  constexpr uint32_t kWords = kVectorBytes / sizeof(Word);
  const uint32_t row_bytes = job.table.row_bytes;
  std::byte* const output = job.output + tile.offset;

  for (uint32_t at = block.thread() * kVectorBytes; at < tile.size_bytes;
       at += Block::kThreads * kVectorBytes) {
    uint32_t i = (tile.skip_bytes + at) / row_bytes;
    uint32_t column = (tile.skip_bytes + at) % row_bytes;
    uint64_t row = indices.Row(i);

    std::array<Word, kWords> words;
    LUTD_UNROLL
    for (uint32_t w = 0; w < kWords; ++w, column += sizeof(Word)) {
      if (w != 0 && column == row_bytes) {
        row = indices.Row(++i);
        column = 0;
      }
      words[w] = row == kZeroRow ? Word{} : table.template Load<Word>(row * row_bytes + column);
    }
    Vector vector;
    std::memcpy(&vector, words.data(), kVectorBytes);
    StoreStreaming(output + at, vector);
  }
}

// The whole block calls this. `stage`, of `kStageBytes`, and `first_bad` are in its shared memory;
// `first_bad` is lowered to the position of the tile's first bad index.
template <class Block>
LUTD_DEVICE void GatherTile(const Block& block, const Job& job, const Tile& tile,
                            const TableRef<Block>& table, std::byte* stage, uint64_t& first_bad) {
  const uint32_t index_bytes = job.index_type.size_bytes;
  const uint64_t start = tile.first_index * index_bytes;
  const uint32_t lead_bytes = start % kVectorBytes;
  Fetch(block, stage, job.indices + (start - lead_bytes), lead_bytes + tile.indices * index_bytes);
  IndexReader indices(job, stage, lead_bytes, tile.indices);
  block.Sync();

  const uint32_t row_bytes = job.table.row_bytes;
  if (row_bytes == 0) {
    for (uint32_t i = block.thread(); i < tile.indices; i += Block::kThreads) indices.Row(i);
  } else if (row_bytes % 16 == 0) {
    CopyRows<Vector>(block, job, tile, table, indices);
  } else if (row_bytes % 8 == 0) {
    CopyRows<uint64_t>(block, job, tile, table, indices);
  } else if (row_bytes % 4 == 0) {
    CopyRows<uint32_t>(block, job, tile, table, indices);
  } else if (row_bytes % 2 == 0) {
    CopyRows<uint16_t>(block, job, tile, table, indices);
  } else {
    CopyRows<uint8_t>(block, job, tile, table, indices);
  }
  if (indices.first_bad() != IndexReader::kNone) {
    AtomicMin(first_bad, tile.first_index + indices.first_bad());
  }
}

}  // namespace lutd
