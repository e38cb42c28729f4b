// How long one block of an H100 takes over part of a lookup, while all others are as busy.
//
// The estimates are for unlucky indices and points, and good to a factor of two or so. They bound
// turns and jobs; `./run hogs` shows what comes of that. No result depends on them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/resident/work.h"

namespace lutd::resident {

using Nanoseconds = double;

inline constexpr Nanoseconds kFetchTime = 3000;      // To stage some inputs.
inline constexpr Nanoseconds kStagedByteTime = 0.2;  // To read or write one.
inline constexpr Nanoseconds kStreamedByteTime = 0.05;
inline constexpr Nanoseconds kBusByteTime = 0.03;  // In each direction. All blocks share the bus.

// Reading a table takes the longer of two times: a thread waits for reads that follow each other,
// and an SM can fetch only so many lines.
class ReadCost {
 public:
  constexpr explicit ReadCost(const TableDescriptor& table) {
    if (table.size_bytes() > 192 * kKiB) *this = {350, 1};  // L2, or a peer.
    if (table.size_bytes() > 32 * kMiB) *this = {800, 4};   // DRAM.
  }

  constexpr Nanoseconds Of(double reads_in_a_row, double lines) const {
    return std::max(reads_in_a_row * latency_, lines * per_line_);
  }

 private:
  constexpr ReadCost(Nanoseconds latency, Nanoseconds per_line)
      : latency_(latency), per_line_(per_line) {}

  Nanoseconds latency_ = 100;
  Nanoseconds per_line_ = 0.1;
};

constexpr double LinesOf(uint32_t row_bytes) { return CeilDiv(row_bytes, kStripeBytes); }

// The entries of the table that make up each value of an interp's result.
constexpr uint32_t EntriesPerPoint(InterpMethod method, uint32_t axes) {
  if (method == InterpMethod::kNearest) return 1;
  return method == InterpMethod::kLinear ? 1U << axes : axes + 1;
}

constexpr Nanoseconds GatherTime(const Work& work, Strategy strategy, double output_bytes) {
  const auto [index_bytes, row_bytes] = ItemSizesOf(*work.table, work.lookup);
  const double rows = output_bytes / row_bytes;
  const double moved_bytes = output_bytes + rows * index_bytes;
  const ReadCost read(*work.table);
  if (strategy == Strategy::kStaged) {
    return kFetchTime +
           std::max(moved_bytes * kStagedByteTime, read.Of(1, rows * LinesOf(row_bytes)));
  }
  const Nanoseconds fast =
      std::max(moved_bytes * kStreamedByteTime, read.Of(1, rows * LinesOf(row_bytes)));
  if (work.lookup.gather.mode == GatherMode::kRaise) return fast;
  // Indices may be out of range. Then a thread takes one word at a time, and divides to wrap it.
  const double words = output_bytes / WordBytes(row_bytes) / kThreadsPerBlock;
  return std::max(fast, words * (1500 + read.Of(2, 0)));
}

// A thread takes four keys at once, and each has two reads.
constexpr Nanoseconds FindTime(const Work& work, Strategy strategy, double output_bytes) {
  const double keys = output_bytes / ItemSizesOf(*work.table, work.lookup).output_bytes;
  return (strategy == Strategy::kStaged ? kFetchTime : 0) + keys +
         ReadCost(*work.table).Of(2 * keys / 4 / kThreadsPerBlock, 2 * keys);
}

constexpr Nanoseconds InterpTime(const Work& work, Strategy strategy, uint64_t output_bytes) {
  constexpr Nanoseconds kTermTime = 100;  // For the instructions that weigh and add one entry.
  const InterpArgs& args = work.lookup.interp;
  const uint32_t value_bytes = args.result_type.size_bytes;
  const uint32_t channels = args.result_bytes / value_bytes;
  const double entries = EntriesPerPoint(args.method, args.rank);
  const double lines = static_cast<double>(output_bytes) / args.result_bytes *
                       LinesOf(channels * work.table->element.size_bytes) * (entries + 1) / 2;
  const uint32_t unit =
      strategy == Strategy::kStaged ? InterpUnitBytes(output_bytes, value_bytes) : value_bytes;
  // One thread's share.
  const uint64_t values =
      CeilDiv(output_bytes, uint64_t{unit} * kThreadsPerBlock) * unit / value_bytes;
  const double terms = static_cast<double>(values) * entries;
  const ReadCost read(*work.table);
  // A streamed interp reads a value's entries at once, but adds them up again if one gives NaN.
  if (strategy != Strategy::kStaged) return read.Of(terms / entries, lines) + terms * kTermTime;

  const Nanoseconds search = args.rank * (work.table->has_even_grid ? 500 : 4000);
  return kFetchTime + read.Of(terms, lines) + terms * kTermTime +
         static_cast<double>(CeilDiv(values, uint64_t{channels})) * search;
}

// For one of the entry's column tiles.
constexpr Nanoseconds TimeOf(const TableDescriptor& table, const PoolTile& tile) {
  const uint32_t indices = tile.bounds[1] - tile.bounds[0];
  const uint32_t ways = tile.longest > kPoolChunk ? SharingWays(PacksPerRow(table)) : 1;
  return kFetchTime * (1 + CeilDiv(indices, kPoolChunk)) +
         ReadCost(table).Of(CeilDiv<uint32_t>(tile.longest, ways),
                            indices * LinesOf(table.row_bytes) / ColumnTiles(table));
}

// For so many bags that are all as long as the longest. They must fit one tile if they are staged.
constexpr Nanoseconds PoolTime(const Work& work, Strategy strategy, uint32_t bags) {
  const auto length = static_cast<uint16_t>(work.bags.longest);
  if (strategy == Strategy::kStaged) {
    const auto indices = static_cast<uint32_t>(std::min(uint64_t{bags} * length, work.bags.total));
    return TimeOf(*work.table, {{0, indices}, 0, bags, nullptr, true, true, length});
  }
  const PoolArgs& args = work.lookup.pool;
  const bool is_batched = args.bag_length != 0 && length % kPoolBatch == 0 && !args.skip_negative;
  const double passes = CeilDiv(bags, kStreamedPoolSlices / StreamedSlicesPerRow(*work.table));
  // A bag's offset comes over the bus.
  return passes * (args.starts != nullptr ? kFetchTime : 100) +
         kStreamedByteTime * bags * work.table->row_bytes +
         ReadCost(*work.table)
             .Of(passes * length * (is_batched ? 1.0 / kPoolBatch : 1.5),
                 bags * LinesOf(work.table->row_bytes) * length);
}

// For a tile of this size, as Tiling counts it.
constexpr Nanoseconds TimeOf(const Work& work, Strategy strategy, uint64_t tile_size) {
  const Operation operation = work.lookup.operation;
  if (operation == Operation::kPool) return PoolTime(work, strategy, tile_size);
  if (operation == Operation::kInterp) return InterpTime(work, strategy, tile_size);
  if (operation == Operation::kFind)
    return FindTime(work, strategy, static_cast<double>(tile_size));
  return GatherTime(work, strategy, static_cast<double>(tile_size));
}

}  // namespace lutd::resident
