// Pools, as kernels that run and end.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/pool/direct_pool.h"
#include "lutd/detail/pool/streamed_pool.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// As many as an SM has registers for. A vector of float32 has half the sums of any other.
template <class Source, bool kHasOptions = false>
inline constexpr uint32_t kPoolThreadsPerSm = kHasOptions ? 512 : 640;
template <uint32_t kColumns, class Table, bool kHasOptions>
inline constexpr uint32_t
    kPoolThreadsPerSm<PlainColumns<PartialPool<DType::kFloat32, kColumns>, Table>, kHasOptions> =
        kHasOptions ? 768 : 1024;
inline constexpr uint32_t kCachedPoolThreads = 128;

inline constexpr uint32_t kNoBag = UINT32_MAX;  // Past the last, and so empty.

// A pool, and how its columns are cut into slices, each of which a team takes.
struct SlicedPool {
  LocalWork work;
  uint32_t team_log2;
  uint32_t bags_per_team = 1;
};

// Sorts the keys of the warp's first `count` lanes, with the largest first. The others' must be 0.
// It is a bitonic network. Like every loop around a shuffle here, it ends on a vote, or else the
// compiler would provide for lanes that part, with far slower code.
LUTD_DEVICE uint32_t SortedAmongLanes(const CudaBlock& block, uint32_t key, uint32_t count) {
  LUTD_NO_UNROLL
  for (uint32_t run = 2; block.AnyLane(run < 2 * count); run *= 2) {
    LUTD_NO_UNROLL
    for (uint32_t distance = run / 2; distance != 0; distance /= 2) {
      const uint32_t other = CudaBlock::FromLane(key, block.lane() ^ distance);
      const bool takes_larger = ((block.lane() & distance) == 0) == ((block.lane() & run) == 0);
      key = takes_larger ? std::max(key, other) : std::min(key, other);
    }
  }
  return key;
}

// Of the result, for each thread.
template <class Source>
inline constexpr uint32_t kPackBytesOf = sizeof(typename Source::Partial::Columns);

// Each warp takes the slice `blockIdx.y` of a run of bags. `source_at` gives a thread's `Source`,
// from its offset in the slice and in the row.
template <class Source, bool kHasOptions>
LUTD_DEVICE void PoolSlice(const SlicedPool& pool, const auto& source_at) {
  constexpr uint32_t kPackBytes = kPackBytesOf<Source>;
  const LocalWork& work = pool.work;
  const uint32_t row_bytes = work.table.row_bytes;
  const uint32_t start = blockIdx.y * kPackBytes << pool.team_log2;
  if (start >= row_bytes) return;
  const uint32_t lanes = 1U << pool.team_log2;
  const uint32_t own = start + (threadIdx.x & (lanes - 1)) * kPackBytes;
  // A lane that is past the row's end still serves its team, and repeats the last pack.
  const uint32_t column = std::min(own, row_bytes - kPackBytes);
  const CudaBlock block;
  DirectPool<CudaBlock, Source, kHasOptions> direct(
      block, work.table, work.lookup, work.bags, lanes, source_at(column - start, column), column);

  constexpr uint32_t kLanes = CudaBlock::kLanes;
  const uint32_t teams = kLanes >> pool.team_log2;
  const uint32_t team = block.lane() >> pool.team_log2;
  const uint32_t warp = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes;
  uint32_t first = warp * teams * pool.bags_per_team;
  const uint32_t end = std::min(first + teams * pool.bags_per_team, work.lookup.count);
  const auto store = [&](uint32_t bag, const auto& result) {
    if (own != column) return;
    using Word = WordOf<kPackBytes>;
    std::byte* to = work.lookup.output + uint64_t{bag} * row_bytes + column;
    LUTD_UNROLL
    for (const Word& word : stdx::bit_cast<std::array<Word, kPackBytes / sizeof(Word)>>(result)) {
      StoreOnce(to, word);
      to += sizeof(Word);
    }
  };

  // A lane reads the offsets of each bag. A team waits for its warp's longest, so the teams take
  // them in order of length.
  LUTD_NO_UNROLL
  for (; block.AnyLane(first < end); first += kLanes) {
    const uint32_t count = std::min(end - first, uint32_t{kLanes});
    const auto positions = direct.PositionsOf(block.lane() < count ? first + block.lane() : kNoBag);
    if (!direct.AreShort(positions)) break;
    direct.Prefetch(positions);
    const uint32_t key = block.lane() < count ? (positions.size() + 1) * kLanes + block.lane() : 0;
    const uint32_t sorted = SortedAmongLanes(block, key, count > teams ? count : 0);
    LUTD_NO_UNROLL
    for (uint32_t turn = team; block.AnyLane(turn < count); turn += teams) {
      const uint32_t taken = CudaBlock::FromLane(sorted, turn);
      const uint32_t from = CudaBlock::FromLane(positions.first, taken % kLanes);
      const auto result = direct.RunShort({from, from + std::max(taken / kLanes, 1U) - 1});
      if (taken != 0) store(first + taken % kLanes, result);
    }
  }
  // From the first that are not short. In one loop, the registers of the two would add up.
  LUTD_NO_UNROLL
  for (uint32_t bag = first + team; block.AnyLane(bag < end); bag += teams) {
    const auto result = direct.Run(bag, direct.PositionsOf(bag < end ? bag : kNoBag));
    if (bag < end) store(bag, result);
  }
  if (direct.first_bad() != kNoBadIndex) NoteBad(work.first_bad, direct.first_bad());
}

// Any pools of one dtype, one for each `blockIdx.z`, through L1 and L2.
template <class Source, size_t kPools, bool kHasOptions>
__global__ void __launch_bounds__(kCachedPoolThreads,
                                  kPoolThreadsPerSm<Source, kHasOptions> / kCachedPoolThreads)
    CachedPoolKernel(const __grid_constant__ std::array<SlicedPool, kPools> pools) {
  const SlicedPool& pool = pools[kPools == 1 ? 0 : blockIdx.z];
  const TableDescriptor& table = pool.work.table;
  PoolSlice<Source, kHasOptions>(pool, [&](uint32_t /*in_slice*/, uint32_t column) {
    return Source(table, {table.master}, table.stored_row_bytes(), column);
  });
}

// Each SM holds its slice of every row, so nothing crosses between SMs. Rows are whole vectors.
template <class Source>
__global__ void __launch_bounds__(kPoolThreadsPerSm<Source>, 1)
    SlicedPoolKernel(const __grid_constant__ SlicedPool pool) {
  const TableDescriptor& table = pool.work.table;
  const uint32_t start = blockIdx.y * kVectorBytes << pool.team_log2;
  const uint32_t pitch_bytes = std::min(kVectorBytes << pool.team_log2, table.row_bytes - start);
  std::byte* const copy = DynamicSharedMemory();
  const uint32_t in_slice = (threadIdx.x & ((1U << pool.team_log2) - 1)) * kVectorBytes;
  for (uint32_t row = threadIdx.x >> pool.team_log2; row < table.rows && in_slice < pitch_bytes;
       row += kPoolThreadsPerSm<Source> >> pool.team_log2) {
    StartCopy(copy + row * pitch_bytes + in_slice,
              table.master + uint64_t{row} * table.row_bytes + start + in_slice);
  }
  AwaitFetch(CudaBlock());
  PoolSlice<Source, /*kHasOptions=*/false>(pool, [&](uint32_t in_slice, uint32_t /*column*/) {
    return Source(table, {copy}, pitch_bytes, in_slice);
  });
}

// Each SM holds all of an encoded table, which is padded to a whole vector.
template <class Source>
__global__ void __launch_bounds__(kPoolThreadsPerSm<Source>, 1)
    EncodedPoolKernel(const __grid_constant__ SlicedPool pool) {
  const TableDescriptor& table = pool.work.table;
  std::byte* const copy = DynamicSharedMemory();
  StartFetch(copy, table.master, table.size_bytes(), threadIdx.x, kPoolThreadsPerSm<Source>);
  AwaitFetch(CudaBlock());
  PoolSlice<Source, /*kHasOptions=*/false>(pool, [&](uint32_t /*in_slice*/, uint32_t column) {
    return Source(table, {copy}, table.encoded_row_bytes, column);
  });
}

// With smaller blocks, more warps fit an SM's registers.
constexpr uint32_t StreamedPoolThreads(bool is_on_chip) {
  return is_on_chip ? kThreadsPerBlock : 256;
}

// The daemon's loop for bags of one length, which batches divide. A block takes one tile.
template <DType kDtype, bool kOnChip>
__global__ void __launch_bounds__(StreamedPoolThreads(kOnChip), kOnChip ? 1 : 3)
    StreamedPoolKernel(const __grid_constant__ LocalWork work) {
  const BlockOf<StreamedPoolThreads(kOnChip)> block;
  const StreamedPool pool(block, work.table, work.lookup, {blockIdx.x, 1, true}, work.first_bad);
  if constexpr (kOnChip) {
    pool.template PoolAs<kDtype>(LoadWhole(block, work.table), /*prefetch=*/true);
  } else {
    pool.template PoolAs<kDtype>(MasterRef{work.table.master}, /*prefetch=*/false);
  }
}

}  // namespace lutd::detail
