// Which strategies can run a lookup, and how each cuts it into tiles. Needs no CUDA.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "lutd/detail/arch/words.h"
#include "lutd/detail/gather/routed_gather.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/pool/streamed_pool.h"
#include "lutd/detail/sizes.h"

namespace lutd::detail {

// What the host knows of a pool's bags. Ignored for other lookups.
struct BagSizes {
  uint64_t total = 0;  // In indices.
  uint64_t longest = 0;
};

// For one index of a gather, one point of an interp, or one key of a find.
struct ItemSizes {
  uint32_t input_bytes;
  uint32_t output_bytes;
};

constexpr ItemSizes ItemSizesOf(const TableDescriptor& table, const Lookup& lookup) {
  const uint32_t number_bytes = lookup.input_type.size_bytes;
  // Rows of no bytes still have their indices checked, so they are tiled as if they had one.
  if (lookup.operation == Operation::kGather) return {number_bytes, std::max(table.row_bytes, 1U)};
  if (lookup.operation == Operation::kFind)
    return {number_bytes, lookup.find.gives_presence ? 1U : 4U};
  return {number_bytes * lookup.interp.rank, lookup.interp.result_bytes};
}

// Whether the streamed form of the operation takes the lookup. It must also have aligned buffers.
constexpr bool CanStream(const TableDescriptor& table, const Lookup& lookup, BagSizes bags = {}) {
  // The streamed loops address a table with 32 bits.
  if (table.size_bytes() == 0 || table.size_bytes() >= 4 * kGiB) return false;
  if (table.is_encoded()) return false;
  if (lookup.operation == Operation::kFind) return true;
  if (lookup.operation == Operation::kGather) {
    return table.row_bytes <= SmallReciprocal::kMaxDivisor * WordBytes(table.row_bytes);
  }
  if (lookup.operation == Operation::kPool) {
    return bags.longest <= kPoolChunk && StreamedSlicesPerRow(table) <= kStreamedPoolSlices &&
           table.element.fits_float() && lookup.pool.reduce != Reduce::kMax &&
           lookup.pool.weight_type.dtype == table.element.dtype;
  }
  const InterpArgs& args = lookup.interp;
  return table.has_even_grid && table.element.dtype == DType::kFloat32 &&
         lookup.input_type.dtype == DType::kFloat32 && args.result_type.dtype == DType::kFloat32 &&
         args.result_bytes <= SmallReciprocal::kMaxDivisor &&
         args.outside != Outside::kExtrapolate && args.rank <= kMaxFastAxes &&
         args.shifts == decltype(args.shifts){} &&
         (args.method == InterpMethod::kLinear ||
          (args.method == InterpMethod::kTetrahedral && args.rank == 3));
}

constexpr Tiling CutPool(const TableDescriptor& table, const Lookup& lookup, Strategy strategy,
                         uint64_t indices) {
  Tiling tiling{};
  tiling.strategy = strategy;
  if (strategy == Strategy::kStaged) {
    // A tile has about a chunk of indices, and as many columns as a block has threads for.
    const uint64_t bags = uint64_t{kPoolChunk} * lookup.count / std::max<uint64_t>(indices, 1);
    tiling.tile_size = std::clamp<uint64_t>(bags, 1, MaxBagsPerTile(table));
    tiling.tiles = CeilDiv(lookup.count, tiling.tile_size) * ColumnTiles(table);
    return tiling;
  }
  // A tile has whole bags, and reads about as many lines of the table as a gather's tile does. It
  // is smaller if the largest GPUs would otherwise have more SMs than there are tiles.
  constexpr uint64_t kTileLines = 32 * kKiB;
  constexpr uint32_t kEnoughTiles = 224;
  const uint64_t lines_per_bag =
      CeilDiv(table.row_bytes, kStripeBytes) * std::max<uint64_t>(indices / lookup.count, 2);
  tiling.tile_size =
      std::min<uint64_t>(CeilDiv(kTileLines, lines_per_bag), CeilDiv(lookup.count, kEnoughTiles));
  tiling.tiles = CeilDiv(lookup.count, tiling.tile_size);
  tiling.longest_run = kLongestStreamedRun;
  return tiling;
}

// So many indices of a gather that can be routed are whole tiles, streamed or routed over any span.
inline constexpr uint32_t kItemsOfWholeTiles = 3 << 16;

// For a lookup that the strategy can run, and that has work to do.
constexpr Tiling CutIntoTiles(const TableDescriptor& table, const Lookup& lookup, Strategy strategy,
                              BagSizes bags = {}, uint32_t span_log2 = 0) {
  if (lookup.operation == Operation::kPool) return CutPool(table, lookup, strategy, bags.total);
  const auto [item_bytes, row_bytes] = ItemSizesOf(table, lookup);
  Tiling tiling{};
  tiling.rows_per_byte = Reciprocal(row_bytes);
  tiling.row_bytes = row_bytes;
  tiling.strategy = strategy;
  if (strategy == Strategy::kStaged) {
    const uint64_t items = uint64_t{kMaxTileInputBytes} / item_bytes / kVectorBytes * kVectorBytes;
    tiling.tile_size = std::min<uint64_t>(kMaxTileOutputBytes, items * row_bytes);
  } else if (strategy == Strategy::kRouted) {
    tiling.tile_size = RoutedTileItems(row_bytes, span_log2) * row_bytes;
    tiling.longest_run = 48;  // A tile is only one round of the exchange, so a run has many.
    tiling.span_log2 = span_log2;
  } else if (lookup.operation != Operation::kInterp) {
    // A multiple of what a block loads at once, in each of the loops.
    tiling.tile_size = kStreamedTileBytes / std::max(item_bytes / row_bytes, 1U);
    tiling.longest_run = kLongestStreamedRun;
  } else {
    // Whole rows, in long runs, since each run first waits for the grid's axes and then for points.
    tiling.tile_size =
        std::bit_floor(kStreamedTileBytes / std::max(item_bytes, row_bytes)) * row_bytes;
    tiling.longest_run = 16;
  }
  tiling.tiles = CeilDiv<uint64_t>(uint64_t{lookup.count} * row_bytes, tiling.tile_size);
  return tiling;
}

}  // namespace lutd::detail
