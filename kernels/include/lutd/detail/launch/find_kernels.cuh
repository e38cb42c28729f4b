// Finds, as kernels that run one lookup and end. They can also finish a gather of narrow rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/keys/find.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// Where a find reads its index.
enum class IndexPlace : uint8_t {
  kCache,
  kWindow,  // Each SM holds its pilots, and its first slots.
  kWhole,   // Each SM holds all of it.
};

struct FindWork {
  LocalWork find;
  // If this has a master, the result is the row and not its number. A row is then one word of up to
  // 8 bytes.
  TableDescriptor rows = {};
  uint32_t window_bytes = 0;     // Of the index, in each SM.
  uint32_t rows_copy_bytes = 0;  // All the rows follow it there, unless this is 0.
};

constexpr uint32_t FindThreads(IndexPlace place) {
  return place == IndexPlace::kCache ? 256 : 1024;
}
inline constexpr uint32_t kFindBatch = 4;

template <class Find>
LUTD_DEVICE void WriteRows(const Find& find, const FindWork& work, const std::byte* rows,
                           uint32_t first, const typename Find::Numbers& numbers,
                           OwnFirstBad& first_bad) {
  WithUnsigned(work.rows.row_bytes, [&]<class Row>(Row /*type*/) {
    std::array<Row, kFindBatch> words;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kFindBatch; ++i) {
      const auto row = static_cast<uint32_t>(numbers[i]);
      words[i] = row < kRefusedRow ? LoadAs<Row>(rows + row * sizeof(Row)) : 0;
      if (row == kRefusedRow && find.Has(first, i)) NoteBad(first_bad, find.PositionOf(first, i));
    }
    find.Store(first, [&](uint32_t i) { return words[i]; });
  });
}

// A block takes one tile, whose size counts keys.
template <IndexPlace kPlace>
__global__ void __launch_bounds__(FindThreads(kPlace), 1024 / FindThreads(kPlace))
    FindKernel(const __grid_constant__ FindWork work) {
  using Block = BlockOf<FindThreads(kPlace)>;
  const Block block;
  const TableDescriptor& index = work.find.table;
  const Lookup& lookup = work.find.lookup;
  std::byte* const copy = DynamicSharedMemory();
  const std::byte* rows = work.rows.master;
  if constexpr (kPlace != IndexPlace::kCache) {
    StartFetch(copy, index.master, work.window_bytes, block.thread(), Block::kThreads);
    StartFetch(copy + work.window_bytes, rows, work.rows_copy_bytes, block.thread(),
               Block::kThreads);
    if (work.rows_copy_bytes != 0) rows = copy + work.window_bytes;
    AwaitFetch(block);
  }

  const uint32_t start = blockIdx.x * lookup.tiling.tile_size;
  const StreamedFind<Block, kFindBatch> find(
      block, index, lookup, start, std::min(lookup.count - start, lookup.tiling.tile_size));
  OwnFirstBad first_bad;
  const auto write = [&](uint32_t first, const auto& numbers) {
    work.rows.master == nullptr ? find.Write(first, numbers)
                                : WriteRows(find, work, rows, first, numbers, first_bad);
  };
  if constexpr (kPlace == IndexPlace::kCache) {
    find.Find(MasterRef{index.master}, MasterRef{index.master}, write);
  } else if constexpr (kPlace == IndexPlace::kWindow) {
    const TableRef table(block, index.master, /*window_offset=*/0, work.window_bytes, copy,
                         /*span_log2=*/0);
    find.Find(table.share(), table, write);
  } else {
    find.Find(LocalRef{copy}, LocalRef{copy}, write);
  }
  if (first_bad.position != UINT32_MAX) NoteBad(work.find.first_bad, first_bad.position);
}

}  // namespace lutd::detail
