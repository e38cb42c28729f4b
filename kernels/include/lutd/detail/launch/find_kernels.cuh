// Finds, as kernels that run one lookup and end. They can also finish a gather of narrow rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/gather/routed_gather.h"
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

// `rows` is where to read them, if the result is rows.
template <size_t kBatch>
LUTD_DEVICE void WriteResults(const auto& find, const FindWork& work, const std::byte* rows,
                              uint32_t first, const std::array<int32_t, kBatch>& numbers,
                              OwnFirstBad& first_bad) {
  if (work.rows.master == nullptr) return find.Write(first, numbers);
  WithUnsigned(work.rows.row_bytes, [&]<class Row>(Row /*type*/) {
    std::array<Row, kBatch> words;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) {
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
    WriteResults(find, work, rows, first, numbers, first_bad);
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

// A routed find's pilots are in each SM, and its slots are spread over the cluster.
template <uint32_t kSpanLog2>
struct RoutedIndex {
  static constexpr uint32_t kBatch = RoundItems(sizeof(Slot), kSpanLog2) / CudaBlock::kLanes;

  LUTD_DEVICE std::array<Slot, kBatch> ReadSlots(std::array<uint32_t, kBatch> offsets) {
    LUTD_UNROLL
    for (uint32_t& offset : offsets) offset /= sizeof(Slot);
    const auto pending = router.Ask(offsets, /*is_wanted=*/true);
    router.Trade();
    std::array<Slot, kBatch> read;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) read[i] = stdx::bit_cast<Slot>(router.Answer(pending, i));
    return read;
  }

  LocalRef pilots;
  MasterRef slots;  // For dense keys.
  Router<ClusterBlock, uint64_t, kSpanLog2, kBatch> router;
};

// A block takes one tile. All take as many rounds, with or without keys, since they trade in step.
template <uint32_t kSpanLog2>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    RoutedFindKernel(const __grid_constant__ FindWork work, const uint32_t pilots_bytes) {
  if constexpr (kCodeHasClusters) {
    const ClusterBlock block;
    const TableDescriptor& descriptor = work.find.table;
    const Lookup& lookup = work.find.lookup;
    auto& state = *reinterpret_cast<RoutingState*>(DynamicSharedMemory());
    std::byte* const pilots = DynamicSharedMemory() + sizeof(RoutingState);
    std::byte* const share = pilots + pilots_bytes;
    if (block.lane() == 0) state.barriers[block.warp()].Reset(block);
    LoadShare(block, pilots, descriptor.master, pilots_bytes, /*span_log2=*/0);
    LoadShare(block, share, descriptor.master + pilots_bytes, work.window_bytes, kSpanLog2);
    ClusterBlock::SyncCluster();

    const TableRef table(block, descriptor.master, pilots_bytes, work.window_bytes, share,
                         kSpanLog2);
    RoutedIndex<kSpanLog2> refs{
        {pilots},
        {descriptor.master},
        {block, table, state.exchange.data(), state.barriers[block.warp()]}};
    const uint32_t tile_size = lookup.tiling.tile_size;
    const uint32_t start = std::min(blockIdx.x * tile_size, lookup.count);
    const uint32_t count = std::min(lookup.count - start, tile_size);
    using Find = StreamedFind<ClusterBlock, RoutedIndex<kSpanLog2>::kBatch>;
    const Find find(block, descriptor, lookup, start, count);
    const KeyIndex index = LoadKeyIndex(descriptor);
    OwnFirstBad first_bad;
    auto coming = find.Fetch(block.thread());
    LUTD_NO_UNROLL
    for (uint32_t round = 0; round < tile_size; round += Find::kKeysPerPass) {
      const uint32_t first = round + block.thread();
      const auto keys = coming;
      coming = find.Fetch(first + Find::kKeysPerPass);
      WriteResults(find, work, work.rows.master, first, FindKeys(index, refs, lookup, keys),
                   first_bad);
    }
    ClusterBlock::SyncCluster();  // No peer sends to this block any more.
    if (first_bad.position != UINT32_MAX) NoteBad(work.find.first_bad, first_bad.position);
  }
}

}  // namespace lutd::detail
