// What an operation is given: one gather, pool, interp or find, and the tiles that it is cut into.
//
// An operation is a class template on a Block. It is built from a table's descriptor, a Lookup and
// a run of that lookup's tiles, and reads the rows through a TableRef. It knows nothing of who
// hands out the tiles, so the daemon's resident kernel and a kernel that ends run the same code.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/reciprocal.h"
#include "lutd/detail/number_type.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/limits.h"
#include "lutd/lookup.h"

namespace lutd::detail {

enum class Operation : uint8_t { kGather, kPool, kInterp, kFind };

// How a lookup's inputs reach the threads. The result is the same with each.
enum class Strategy : uint8_t {
  kStaged,    // Through shared memory, a small tile in one trip over the bus. Takes any lookup.
  kStreamed,  // From device memory straight into registers.
  kRouted,    // Streamed, and each index is sent on to the SM that holds its row.
};

struct PoolTile;

// How a lookup is cut into *tiles*, the pieces of work that blocks share out. See CutIntoTiles.
struct Tiling {
  union {
    const PoolTile* listed;    // For a staged pool. If it is null, all tiles have `tile_size`.
    Reciprocal rows_per_byte;  // For any other: 1 / `row_bytes`.
  };
  uint32_t row_bytes;  // Of the output. A pool does not set it.
  uint32_t tile_size;  // In bags for a pool, and otherwise in bytes of the output.
  uint32_t tiles;
  Strategy strategy;
  uint8_t longest_run;  // The most tiles that a block takes at once.
  uint8_t span_log2;    // Of the table's copies, if routed.
  bool is_smooth;  // Whether a cube takes the loop for neighbouring points that share their cell.
};

struct GatherArgs {
  GatherMode mode;
};

struct PoolArgs {
  const std::byte* starts;   // A uint32 for each bag, and one for the end. Null with `bag_length`.
  const std::byte* weights;  // May be null.
  uint32_t bag_length;
  NumberType weight_type;
  Reduce reduce;
  bool skip_negative;
};

// The most axes on which an interp is streamed, or is worked out in floats.
inline constexpr uint32_t kMaxFastAxes = 3;

struct InterpArgs {
  constexpr uint32_t CoordinateOf(uint32_t axis) const { return axis + shifts[axis]; }

  double point_scale;
  uint32_t result_bytes;  // For one point.
  uint8_t rank;           // The coordinates of a point.
  NumberType result_type;
  InterpMethod method;
  bool scale_result;
  Outside outside;
  std::array<int8_t, kMaxGridAxes> shifts;  // All 0 if the coordinates are in the axes' order.
};

// A gather or a pool by key is a find, and then a lookup of the row numbers that it gave. The find
// never fails. For an absent key it gives the default row's number, or one of these.
inline constexpr int32_t kLeftOutRow = -1;
inline constexpr int32_t kRefusedRow = INT32_MAX;  // Out of range, so the second step reports it.

// The default row follows those of the keys.
constexpr int32_t AbsentRow(uint64_t keys, bool has_default, bool is_left_out) {
  if (is_left_out) return kLeftOutRow;
  return has_default ? static_cast<int32_t>(keys) : kRefusedRow;
}

// A pool that cannot meet a negative number takes a faster loop, whatever the caller asked for.
constexpr bool SkipsNegative(NumberType indices, bool skip_negative, bool skip_absent) {
  return (skip_negative && indices.is_signed()) || skip_absent;
}

struct FindArgs {
  static constexpr FindArgs For(NumberType keys, int32_t absent, bool skip_negative = false) {
    return {.padding = 0,
            .absent = absent,
            .has_padding = false,
            .skip_negative = skip_negative && keys.is_signed(),
            .gives_presence = false};
  }

  uint64_t padding;  // A key that is left out, widened to 64 bits.
  int32_t absent;
  bool has_padding;
  bool skip_negative;
  bool gives_presence;  // A bool for each key, and not an int32.
};

// The host checks every size and address. The operations check only indices and points.
struct Lookup {
  const std::byte* input;  // Indices, points or keys.
  std::byte* output;
  uint32_t count;  // Of rows in the output.
  NumberType input_type;
  Operation operation;
  union {
    PoolArgs pool;
    GatherArgs gather;
    InterpArgs interp;
    FindArgs find;
  };
  Tiling tiling;
};

// An operation reports the position of its first index or point that is out of range, or this.
// Positions have 48 bits.
inline constexpr uint64_t kNoBadIndex = (uint64_t{1} << 48) - 1;

// The most that a staged tile writes and reads.
inline constexpr uint32_t kMaxTileOutputBytes = 16 * kKiB;
inline constexpr uint32_t kMaxTileInputBytes = 8 * kKiB;

// The *stage* is the shared memory for a tile's inputs. A tile that starts or ends in the middle of
// a row reads one more index or point, and its input may start and end in the middle of a vector.
inline constexpr uint32_t kStageBytes = kMaxTileInputBytes + 4 * kVectorBytes;

// What a thread of a staged interp writes at once: a vector, or one value if the tile has so few
// that each can have a thread of its own.
constexpr uint32_t InterpUnitBytes(uint64_t tile_bytes, uint32_t value_bytes) {
  return tile_bytes <= uint64_t{kThreadsPerBlock} * value_bytes ? value_bytes : kVectorBytes;
}

// The most that a streamed tile reads, and the most that it writes.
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

// What a run covers of any lookup but a pool. Each *item* of the input, an index, a point or a
// key, gives one row. Tiles cut the output by bytes, so their cost is bounded for any row size.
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
