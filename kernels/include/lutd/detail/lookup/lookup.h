// One gather, pool or interp, as the operations take it.
//
// An operation is a class template on a Block. It is built from a table's descriptor, a Lookup and
// a run of that lookup's tiles, and reads the rows through a TableRef. It knows nothing of who
// hands out the tiles, so the daemon's resident kernel and a kernel that ends run the same code.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/reciprocal.h"
#include "lutd/detail/number_type.h"
#include "lutd/lookup.h"

namespace lutd::detail {

enum class Operation : uint8_t { kGather, kPool, kInterp };

// How a lookup's inputs reach the threads. The result is the same with each.
enum class Strategy : uint8_t {
  kStaged,    // Through shared memory, a small tile in one trip over the bus. Takes any lookup.
  kStreamed,  // From device memory straight into registers.
  kRouted,    // Streamed, and each index is sent on to the SM that holds its row.
};

// How a lookup is cut into *tiles*, the pieces of work that blocks share out. See CutIntoTiles.
struct Tiling {
  Reciprocal rows_per_byte;  // These two describe a row of the output. Not for a pool.
  uint32_t row_bytes;
  uint32_t tile_size;  // In bags for a pool, and otherwise in bytes of the output.
  uint32_t tiles;
  Strategy strategy;
  uint8_t longest_run;  // The most tiles that a block takes at once.
  uint8_t span_log2;    // Of the table's copies, if routed.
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

struct InterpArgs {
  double point_scale;
  uint32_t result_bytes;  // For one point.
  uint8_t rank;           // The coordinates of a point.
  NumberType result_type;
  InterpMethod method;
  bool scale_result;
};

// The host checks every size and address. The operations check only the indices.
struct Lookup {
  const std::byte* input;  // Indices or points.
  std::byte* output;
  uint32_t count;  // Of rows in the output.
  NumberType input_type;
  Operation operation;
  union {
    PoolArgs pool;
    GatherArgs gather;
    InterpArgs interp;
  };
  Tiling tiling;
};

// An operation reports the position of its first index that is out of range, or this. Positions
// have 48 bits.
inline constexpr uint64_t kNoBadIndex = (uint64_t{1} << 48) - 1;

}  // namespace lutd::detail
