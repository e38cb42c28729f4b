// How a staged pool divides its work: into packs of columns, chunks of indices and tiles.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/sizes.h"
#include "lutd/detail/table/descriptor.h"

namespace lutd::detail {

inline constexpr uint32_t kPoolChunk = 384;         // The indices that are staged at once.
inline constexpr uint32_t kStagedPoolSlices = 384;  // The most that a tile has.
inline constexpr uint32_t kSharingSlices = 256;     // The most that share a bag.

// A pack has as many elements as make one vector of sums, or one if that does not divide a row.
constexpr uint32_t WidePack(DType dtype) { return dtype == DType::kFloat64 ? 2 : 4; }
constexpr uint32_t PackElements(const TableDescriptor& table) {
  const uint32_t wide = WidePack(table.element.dtype);
  return table.row_bytes % (wide * table.element.size_bytes) == 0 ? wide : 1;
}

constexpr uint32_t PacksPerRow(const TableDescriptor& table) {
  return table.row_bytes / (PackElements(table) * table.element.size_bytes);
}

// How many tiles it takes to cover the columns of a row.
constexpr uint32_t ColumnTiles(const TableDescriptor& table) {
  return CeilDiv(PacksPerRow(table), kStagedPoolSlices);
}

constexpr uint32_t PacksInTile(const TableDescriptor& table, uint32_t first_pack) {
  return std::min(PacksPerRow(table) - first_pack, uint32_t{kStagedPoolSlices});
}

constexpr uint32_t MaxBagsPerTile(const TableDescriptor& table) {
  return std::max(kStagedPoolSlices / PacksPerRow(table), 1U);
}

// How many threads share each pack of a bag that is longer than a chunk.
constexpr uint32_t SharingWays(uint32_t packs) { return std::max(kSharingSlices / packs, 1U); }

// A longer bag goes in *segments*. A thread adds up at most a chunk of rows in each.
constexpr uint32_t SegmentLength(const TableDescriptor& table) {
  return kPoolChunk * std::min(SharingWays(PacksPerRow(table)), 32U);
}

// The size of a PartialPool for each pack of a row: its sums, and a count that is padded to one.
constexpr uint32_t CarryBytes(const TableDescriptor& table) {
  return PacksPerRow(table) * (PackElements(table) + 1) * std::max(+table.element.size_bytes, 4);
}

// Tiles of equally many bags may differ in cost without limit, so whoever knows the bags may list
// the tiles instead. Each entry stands for ColumnTiles of them. It has whole bags, or one segment
// of a long bag. A bag's segments must run one after another.
struct alignas(16) PoolTile {
  std::array<uint32_t, 2>
      bounds;  // The positions of its first index, and of the one past its last.
  uint32_t first_bag;
  uint32_t bags;
  std::byte* carry = nullptr;  // For a segment: CarryBytes that hold the bag's result so far.
  bool starts_bag = true;
  bool ends_bag = true;
  uint16_t longest = 0;  // The length of the segment, or of the longest bag.
};

}  // namespace lutd::detail
