// Gathers, as kernels that run one lookup and end.
//
// Those that read the table through L1 and L2 have small blocks and few registers, so that an SM
// hides the latency of memory with many warps. The resident kernel cannot, and has longer loops.
// They state their registers, since the compiler would otherwise spill some to get down to 32.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/reciprocal.h"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/gather/exchange.h"
#include "lutd/detail/gather/routed_gather.h"
#include "lutd/detail/gather/streamed_gather.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/table/row_decoder.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

inline constexpr uint32_t kCachedGatherThreads = 256;
inline constexpr uint32_t kWordsPerThread = 4;

// Number `i` of the `kUnits` units of work that a thread takes, of `count` in all. Threads past the
// end repeat the last, which is cheaper than a branch.
template <uint32_t kUnits>
LUTD_DEVICE uint32_t OwnUnit(uint32_t i, uint32_t count) {
  return std::min((blockIdx.x * kUnits + i) * kCachedGatherThreads + threadIdx.x, count - 1);
}

// Copies word `column` of the row for the index at `position`, whatever that is. It has far fewer
// registers than GatherSlowly, which a kernel would have to keep for it.
template <class Word>
LUTD_DEVICE_COLD void GatherWord(const LocalWork& work, uint32_t position, uint32_t column) {
  const Lookup& lookup = work.lookup;
  uint64_t row = LoadIndex(lookup, position);
  if (row >= InRangeLimit(lookup.input_type, work.table.rows)) {
    row = RowForOutOfRange(row, lookup.input_type, work.table.rows, lookup.gather.mode);
  }
  if (row == kBadRow) return NoteBad(work.first_bad, position);
  const uint64_t row_bytes = work.table.row_bytes;
  if (row_bytes == 0) return;
  const uint64_t at = column * sizeof(Word);
  StoreOnce(lookup.output + position * row_bytes + at,
            row == kZeroRow ? Word{} : LoadGlobal<Word>(work.table.master + row * row_bytes + at));
}

// Sets the indices that are out of range to 0, and returns a bit for each of those. The thread then
// copies their rows again, one by one.
template <class Index, size_t kCount>
LUTD_DEVICE uint32_t SetAside(const LocalWork& work, std::array<Index, kCount>& indices) {
  const uint64_t limit = InRangeLimit(work.lookup.input_type, work.table.rows);
  if (sizeof(Index) <= 2 && limit > static_cast<Index>(-1)) return 0;
  Index largest = 0;
  LUTD_UNROLL
  for (const Index index : indices) largest = std::max(largest, index);
  if (largest < limit) return 0;
  uint32_t bits = 0;
  LUTD_UNROLL
  for (uint32_t i = 0; i < kCount; ++i) {
    if (indices[i] < limit) continue;
    indices[i] = 0;
    bits |= 1U << i;
  }
  return bits;
}

// The first threads of the grid take the items from `first` on.
template <class Row>
LUTD_DEVICE void GatherRest(const LocalWork& work, uint32_t first) {
  if (blockIdx.x == 0 && threadIdx.x < work.lookup.count - first) {
    GatherWord<Row>(work, first + threadIdx.x, /*column=*/0);
  }
}

// Whole rows of the output, as fewer than 2^31 words.
struct WordRange {
  uint32_t first_item;
  uint32_t words;
  uint32_t row_words;
  LargeReciprocal rows_per_word;
};

// Any gather from a table that is not empty. Neighbouring threads take neighbouring words.
template <class Word>
__global__ void __maxnreg__(40)
    WordsGatherKernel(const __grid_constant__ LocalWork work, const WordRange range) {
  const auto unit = [&](uint32_t i) { return OwnUnit<kWordsPerThread>(i, range.words); };
  const auto item = [&](uint32_t i) { return range.rows_per_word.Times(unit(i)); };
  const auto column = [&](uint32_t i) { return unit(i) - item(i) * range.row_words; };
  std::byte* const output = work.lookup.output + uint64_t{range.first_item} * work.table.row_bytes;
  uint32_t aside = 0;
  WithUnsigned(work.lookup.input_type.size_bytes, [&]<class Index>(Index /*type*/) {
    const std::byte* const input = work.lookup.input + range.first_item * sizeof(Index);
    std::array<Index, kWordsPerThread> rows;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kWordsPerThread; ++i) {
      rows[i] = LoadOnce<Index>(input + item(i) * sizeof(Index));
    }
    aside = SetAside(work, rows);
    std::array<Word, kWordsPerThread> words;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kWordsPerThread; ++i) {
      const uint64_t word = uint64_t{rows[i]} * range.row_words + column(i);
      words[i] = LoadGlobal<Word>(work.table.master + word * sizeof(Word));
    }
    LUTD_UNROLL
    for (uint32_t i = 0; i < kWordsPerThread; ++i)
      StoreOnce(output + unit(i) * sizeof(Word), words[i]);
  });
  for (; aside != 0; aside &= aside - 1) {
    const uint32_t i = stdx::countr_zero(aside);
    GatherWord<Word>(work, range.first_item + item(i), column(i));
  }
}

// Any gather from an encoded table that is not empty. A word of the range is `kColumns` floats.
template <uint32_t kColumns>
__global__ void __maxnreg__(40)
    DecodingGatherKernel(const __grid_constant__ LocalWork work, const WordRange range) {
  using Decoder = RowDecoder<kColumns>;
  const Lookup& lookup = work.lookup;
  const uint32_t unit = OwnUnit<1>(0, range.words);
  const uint32_t item = range.rows_per_word.Times(unit);
  uint64_t row = LoadIndex(lookup, range.first_item + item);
  if (row >= InRangeLimit(lookup.input_type, work.table.rows)) {
    row = RowForOutOfRange(row, lookup.input_type, work.table.rows, lookup.gather.mode);
  }
  if (row == kBadRow) return NoteBad(work.first_bad, range.first_item + item);
  typename Decoder::Floats floats{};
  if (row != kZeroRow) {
    floats = Decoder(work.table, (unit - item * range.row_words) * kColumns)
                 .Load(MasterRef{work.table.master}, row * work.table.encoded_row_bytes);
  }
  StoreOnce(
      lookup.output + uint64_t{range.first_item} * work.table.row_bytes + unit * sizeof floats,
      floats);
}

// As many neighbouring items as fill a vector, with their indices or with their rows.
constexpr uint32_t PackItems(uint32_t row_bytes, uint32_t index_bytes) {
  return kVectorBytes / std::max(row_bytes, index_bytes);
}

inline constexpr uint32_t kPacksPerThread = 2;

// Rows of one word, in aligned arrays that have at least one pack.
template <class Row, class Index>
__global__ void __maxnreg__(std::max(40U, 16 + 4 * PackItems(sizeof(Row), sizeof(Index))))
    PacksGatherKernel(const __grid_constant__ LocalWork work) {
  constexpr uint32_t kItems = PackItems(sizeof(Row), sizeof(Index));
  constexpr uint32_t kPacks = kPacksPerThread;
  using Indices = Pack<Index, kItems>;
  using Rows = Pack<Row, kItems>;
  const Lookup& lookup = work.lookup;
  const auto unit = [&](uint32_t i) { return OwnUnit<kPacks>(i, lookup.count / kItems); };
  std::array<Index, size_t{kPacks} * kItems> indices;
  LUTD_UNROLL
  for (uint32_t i = 0; i < kPacks; ++i) {
    const auto pack = LoadOnce<Indices>(lookup.input + unit(i) * sizeof(Indices));
    LUTD_UNROLL
    for (uint32_t j = 0; j < kItems; ++j) indices[i * kItems + j] = pack[j];
  }
  uint32_t aside = SetAside(work, indices);
  std::array<Rows, kPacks> rows;
  LUTD_UNROLL
  for (uint32_t i = 0; i < kPacks * kItems; ++i) {
    rows[i / kItems][i % kItems] = LoadGlobal<Row>(work.table.master + indices[i] * sizeof(Row));
  }
  LUTD_UNROLL
  for (uint32_t i = 0; i < kPacks; ++i) StoreOnce(lookup.output + unit(i) * sizeof(Rows), rows[i]);
  for (; aside != 0; aside &= aside - 1) {
    const uint32_t i = stdx::countr_zero(aside);
    GatherWord<Row>(work, unit(i / kItems) * kItems + i % kItems, /*column=*/0);
  }
  GatherRest<Row>(work, lookup.count / kItems * kItems);
}

// For a table of no bytes.
template <class = void>
__global__ void CheckIndicesKernel(const __grid_constant__ LocalWork work) {
  GatherWord<uint8_t>(work, OwnUnit<1>(0, work.lookup.count), /*column=*/0);
}

// The daemon's loop, on a copy in each SM. Blocks take equal parts of the tiles, which are whole.
template <class Word, class Index>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    OnChipGatherKernel(const __grid_constant__ LocalWork work) {
  CudaBlock block;
  const LocalRef table = LoadWhole(block, work.table);
  const uint64_t tiles = work.lookup.tiling.tiles;
  const uint32_t end = tiles * (blockIdx.x + 1) / gridDim.x;
  LUTD_NO_UNROLL
  for (uint32_t tile = tiles * blockIdx.x / gridDim.x; tile < end; tile += kLongestStreamedRun) {
    block.RereadThreadIndex();
    const TileRun run{tile, std::min(end - tile, uint32_t{kLongestStreamedRun}), true};
    StreamedGather(block, work.table, work.lookup, run, work.first_bad)
        .template RunAs<Word, Index>(table);
  }
}

// Each cluster holds the table's first `window_bytes`, and takes an equal part of the tiles of
// `routed`. That is the lookup without its last, partial round, for which one warp would take as
// long as the whole GPU does for millions.
template <class Row>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    RoutedGatherKernel(const __grid_constant__ LocalWork work,
                       const __grid_constant__ Lookup routed, const uint32_t window_bytes) {
  if constexpr (kCodeHasClusters) {
    const Tiling& tiling = routed.tiling;
    __builtin_assume(tiling.row_bytes == sizeof(Row));
    ClusterBlock block;
    auto& state = *reinterpret_cast<RoutingState*>(DynamicSharedMemory());
    std::byte* const share = DynamicSharedMemory() + sizeof(RoutingState);
    if (block.lane() == 0) state.barriers[block.warp()].Reset(block);
    GatherRest<Row>(work, routed.count);
    LoadShare(block, share, work.table.master, window_bytes, tiling.span_log2);
    ClusterBlock::SyncCluster();

    for (uint32_t turn = 0;; ++turn) {
      block.RereadThreadIndex();
      const TableRef table(block, work.table.master, /*window_offset=*/0, window_bytes, share,
                           tiling.span_log2);
      const TileRun run = RoutedRun(tiling, ClusterBlock::index() >> tiling.span_log2,
                                    gridDim.x >> tiling.span_log2, turn);
      Route<Row>(block, work.table, routed, run, table, state.exchange.data(),
                 state.barriers[block.warp()], work.first_bad);
      if (run.is_last) break;
      ClusterBlock::SyncWarp();
    }
    ClusterBlock::SyncCluster();  // No peer sends to this block any more.
  }
}

}  // namespace lutd::detail
