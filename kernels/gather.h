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
#include "lutd/limits.h"

namespace lutd {

inline constexpr uint32_t kMaxTileOutputBytes = 16 * kKiB;
inline constexpr uint32_t kMaxTileIndexBytes = 8 * kKiB;

// Either end of a tile may add the index of a part row, and the rest of that index's vector.
inline constexpr uint32_t kStageBytes = kMaxTileIndexBytes + 4 * kVectorBytes;

static_assert(kMaxRowBytes <= 1 << 20 && kMaxTileOutputBytes <= 1 << 20, "for Reciprocal");

// Rows of no bytes still have their indices checked, so they are tiled as if they had one.
constexpr uint32_t TiledRowBytes(const Job& job) {
  return job.table.row_bytes == 0 ? 1 : job.table.row_bytes;
}

// Sets `rows_per_byte`, `tile_bytes` and `tiles` from the rest of the job.
constexpr void CutIntoTiles(Job& job) {
  const uint64_t row_bytes = TiledRowBytes(job);
  const uint64_t tile_bytes = std::min<uint64_t>(
      kMaxTileOutputBytes, kMaxTileIndexBytes / job.index_type.size_bytes * row_bytes);
  job.rows_per_byte = Reciprocal(row_bytes);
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
    indices = job.rows_per_byte.Times(skip_bytes + size_bytes - 1) + 1;
  }

  // A row that several tiles share counts for the first of them.
  constexpr uint32_t lookups() const { return skip_bytes == 0 ? indices : indices - 1; }

  uint64_t offset;  // In the output.
  uint32_t size_bytes;
  uint64_t first_index;
  uint32_t skip_bytes;  // Of the first row, which earlier tiles wrote.
  uint32_t indices;
};

// The whole block starts to fetch the tile's indices into `stage`, which has `kStageBytes`.
template <class Block>
LUTD_DEVICE IndexReader StageIndices(const Block& block, const Job& job, const Tile& tile,
                                     std::byte* stage) {
  const uint32_t index_bytes = job.index_type.size_bytes;
  const uint64_t start = tile.first_index * index_bytes;
  const uint32_t lead_bytes = start % kVectorBytes;
  StartFetch(block, stage, job.indices + (start - lead_bytes),
             lead_bytes + tile.indices * index_bytes);
  return {job, stage, lead_bytes, tile.indices};
}

// Each step is taken for all of a vector's words before the next, so that their loads overlap.
template <class Word, class Block>
LUTD_DEVICE void CopyRows(const Block& block, const Job& job, const Tile& tile,
                          const TableRef<Block>& table, IndexReader& indices) {
  constexpr uint32_t kWords = kVectorBytes / sizeof(Word);
  const uint32_t row_bytes = job.table.row_bytes;
  const Reciprocal rows_per_byte = job.rows_per_byte;
  std::byte* const output = job.output + tile.offset;
  AwaitFetch(block);

  LUTD_NO_UNROLL
  for (uint32_t at = block.thread() * kVectorBytes; at < tile.size_bytes;
       at += Block::kThreads * kVectorBytes) {
    std::array<uint32_t, kWords> positions;
    std::array<uint32_t, kWords> columns;
    LUTD_UNROLL
    for (uint32_t w = 0; w < kWords; ++w) {
      const uint32_t byte = tile.skip_bytes + at + w * sizeof(Word);
      positions[w] = rows_per_byte.Times(byte);
      columns[w] = byte - positions[w] * row_bytes;
    }
    const std::array<uint64_t, kWords> rows = indices.Rows(positions);

    std::array<Word, kWords> words{};
    LUTD_UNROLL
    for (uint32_t w = 0; w < kWords; ++w) {
      if (rows[w] != kZeroRow)
        words[w] = table.template Load<Word>(rows[w] * row_bytes + columns[w]);
    }
    Vector vector;
    std::memcpy(&vector, words.data(), kVectorBytes);
    StoreAs(output + at, vector);
  }
}

// The whole block calls this, after StageIndices.
template <class Block>
LUTD_DEVICE void GatherTile(const Block& block, const Job& job, const Tile& tile,
                            const TableRef<Block>& table, IndexReader& indices) {
  const uint32_t row_bytes = job.table.row_bytes;
  if (row_bytes == 0) {
    AwaitFetch(block);
    for (uint32_t i = block.thread(); i < tile.indices; i += Block::kThreads) {
      indices.Rows(std::array<uint32_t, 1>{i});
    }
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
}

}  // namespace lutd
