// The sizes of tiles, and the part of a lookup that a run of them covers.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/sizes.h"
#include "lutd/limits.h"

namespace lutd::detail {

// Of a staged tile.
inline constexpr uint32_t kMaxTileOutputBytes = 16 * kKiB;
inline constexpr uint32_t kMaxTileInputBytes = 8 * kKiB;

// The *stage* is the shared memory for a tile's inputs. A tile that starts or ends in the middle of
// a row reads one more index or point, and its input may start and end in the middle of a vector.
inline constexpr uint32_t kStageBytes = kMaxTileInputBytes + 4 * kVectorBytes;

// Of a streamed tile's input, and of its output.
inline constexpr uint32_t kStreamedTileBytes = 64 * kKiB;

// The most tiles that a block takes at once of a streamed gather or pool. With longer runs, blocks
// work further apart in DRAM, which costs more than their fewer claims save.
inline constexpr uint32_t kLongestStreamedRun = 4;

static_assert(kMaxRowBytes <= 1 << 20 && kMaxTileOutputBytes <= 1 << 20, "for Reciprocal");
static_assert(kLongestStreamedRun * kStreamedTileBytes <= SmallReciprocal::kMaxNumber / 2);

// Neighbouring tiles that one block takes at once.
struct TileRun {
  uint32_t first;
  uint32_t count;  // May be 0.
  bool is_last;    // Whether the block has no more to do for the lookup afterwards.
};

// What one thread found in a staged tile.
struct TileOutcome {
  uint32_t lookups = 0;  // The same in every thread.
  uint64_t first_bad = kNoBadIndex;
};

// What a run covers of a gather or an interp, in which each *item* of the input, an index or a
// point, gives one row. Tiles cut the output by bytes, so their cost is bounded for any row size.
struct RunExtent {
  constexpr RunExtent(const Lookup& lookup, const TileRun& run)
      : offset(uint64_t{run.first} * lookup.tiling.tile_size),
        size_bytes(std::min<uint64_t>(uint64_t{run.count} * lookup.tiling.tile_size,
                                      uint64_t{lookup.count} * lookup.tiling.row_bytes - offset)),
        first_item(run.first == 0 ? 0 : offset / lookup.tiling.row_bytes),
        skip_bytes(offset - first_item * lookup.tiling.row_bytes),
        items(lookup.tiling.rows_per_byte.Times(skip_bytes + size_bytes - 1) + 1) {}

  // A row that several tiles share counts for the first of them.
  constexpr uint32_t lookups() const { return skip_bytes == 0 ? items : items - 1; }

  uint64_t offset;  // In the output.
  uint32_t size_bytes;
  uint64_t first_item;
  uint32_t skip_bytes;  // Of the first row, which earlier tiles wrote.
  uint32_t items;
};

}  // namespace lutd::detail
