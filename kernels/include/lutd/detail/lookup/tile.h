// The pieces that blocks claim of a job.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/tile_run.h"
#include "lutd/detail/sizes.h"
#include "lutd/limits.h"

namespace lutd::detail {

// Of a staged tile.
inline constexpr uint32_t kMaxTileOutputBytes = 16 * kKiB;
inline constexpr uint32_t kMaxTileInputBytes = 8 * kKiB;

// The shared memory for a tile's inputs. Its ends may add one more item, and parts of two vectors.
inline constexpr uint32_t kStageBytes = kMaxTileInputBytes + 4 * kVectorBytes;

// Of a streamed tile's input, and of its output.
inline constexpr uint32_t kStreamedTileBytes = 64 * kKiB;
// Tiles in one turn of a gather or a pool. Longer runs of a gather stray further apart in DRAM,
// which costs more than their fewer claims save.
inline constexpr uint32_t kLongestStreamedRun = 4;

static_assert(kMaxRowBytes <= 1 << 20 && kMaxTileOutputBytes <= 1 << 20, "for Reciprocal");
static_assert(kLongestStreamedRun * kStreamedTileBytes <= SmallReciprocal::kMaxNumber / 2);

// What one thread found in a tile.
struct TileOutcome {
  uint32_t lookups = 0;  // The same in every thread.
  uint64_t first_bad = Completion::kNoBadIndex;
};

// Cuts a job in which each item of the input, an index or a point, gives one row of the output.
// Rows of no bytes still have their items checked, so they are tiled as if they had one.
constexpr Tiling CutIntoTiles(Job& job, uint32_t item_bytes, uint32_t row_bytes) {
  row_bytes = std::max(row_bytes, 1U);
  const uint64_t items = uint64_t{kMaxTileInputBytes} / item_bytes / kVectorBytes * kVectorBytes;
  const uint64_t tile_bytes = std::min<uint64_t>(kMaxTileOutputBytes, items * row_bytes);
  job.tiles = static_cast<uint32_t>(CeilDiv(uint64_t{job.count} * row_bytes, tile_bytes));
  job.early_bytes = job.tiles == 1 ? job.count * item_bytes : 0;
  return {Reciprocal(row_bytes), row_bytes, static_cast<uint32_t>(tile_bytes)};
}

// A run of such a job's tiles: some of the output's bytes, so its cost is bounded for any row size.
struct Tile {
  constexpr Tile(const Job& job, const Tiling& tiling, const TileRun& run)
      : offset(uint64_t{run.first} * tiling.tile_bytes),
        size_bytes(std::min<uint64_t>(uint64_t{run.count} * tiling.tile_bytes,
                                      uint64_t{job.count} * tiling.row_bytes - offset)),
        first_item(run.first == 0 ? 0 : offset / tiling.row_bytes),
        skip_bytes(offset - first_item * tiling.row_bytes),
        items(tiling.rows_per_byte.Times(skip_bytes + size_bytes - 1) + 1) {}

  // A row that several tiles share counts for the first of them.
  constexpr uint32_t lookups() const { return skip_bytes == 0 ? items : items - 1; }

  uint64_t offset;  // In the output.
  uint32_t size_bytes;
  uint64_t first_item;
  uint32_t skip_bytes;  // Of the first row, which earlier tiles wrote.
  uint32_t items;
};

}  // namespace lutd::detail
