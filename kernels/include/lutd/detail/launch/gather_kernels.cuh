// The daemon's gathers, as kernels that run one lookup and end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/gather/exchange.h"
#include "lutd/detail/gather/routed_gather.h"
#include "lutd/detail/gather/streamed_gather.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

struct GatherParams {
  // Lets the compiler drop the loops for all other sizes.
  template <uint32_t kRowBytes, uint32_t kIndexBytes>
  LUTD_DEVICE void AssumeSizes() const {
    __builtin_assume(table.row_bytes == kRowBytes);
    __builtin_assume(lookup.tiling.row_bytes == kRowBytes);
    __builtin_assume(lookup.input_type.size_bytes == kIndexBytes);
  }

  TableDescriptor table;
  Lookup lookup;
  uint64_t* first_bad;    // Written only in a mode that has bad indices.
  uint32_t window_bytes;  // If routed: the table's first bytes, which go on chip.
  uint32_t word_bytes;    // For SimpleGatherKernel: divides a row and the addresses.
};

// A thread for each word of the output. Takes any gather.
template <uint32_t kThreads>
__global__ void SimpleGatherKernel(const __grid_constant__ GatherParams params) {
  const uint64_t word = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  GatherSlowly(params.table, params.lookup, word * params.word_bytes, /*pieces=*/1,
               /*step_bytes=*/0, /*words=*/1, params.word_bytes, *params.first_bad);
}

// A block for each tile, reading the table through L1 and L2. The slow, partial tile goes first.
template <uint32_t kRowBytes, uint32_t kIndexBytes>
__global__ void __launch_bounds__(kThreadsPerBlock)
    StreamedGatherKernel(const __grid_constant__ GatherParams params) {
  params.AssumeSizes<kRowBytes, kIndexBytes>();
  const CudaBlock block;
  const TableRef table(block, params.table.master, /*window_offset=*/0, /*window_bytes=*/0,
                       DynamicSharedMemory(), /*span_log2=*/0);
  const TileRun run{gridDim.x - 1 - blockIdx.x, 1, true};
  StreamedGather<CudaBlock, WordOf<kIndexBytes>>(block, params.table, params.lookup, run,
                                                 *params.first_bad)
      .Run(table, /*is_whole=*/false);
}

// The start of a routing block's shared memory. Its share of the table follows.
struct alignas(kStripeBytes) RoutingState {
  std::array<std::byte, kExchangeBytes> exchange;
  std::array<ExchangeBarriers, kExchangeWarps> barriers;
};

// Each cluster holds a copy of the table, and takes an equal part of the tiles.
template <uint32_t kRowBytes, uint32_t kIndexBytes>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    RoutedGatherKernel(const __grid_constant__ GatherParams params) {
  if constexpr (kCodeHasClusters && CanRoute(kRowBytes)) {
    params.AssumeSizes<kRowBytes, kIndexBytes>();
    const Tiling& tiling = params.lookup.tiling;
    ClusterBlock block;
    auto& state = *reinterpret_cast<RoutingState*>(DynamicSharedMemory());
    std::byte* const share = DynamicSharedMemory() + sizeof(RoutingState);
    if (block.lane() == 0) state.barriers[block.warp()].Reset(block);
    LoadShare(block, share, params.table.master, params.window_bytes, tiling.span_log2);
    ClusterBlock::SyncCluster();

    for (uint32_t turn = 0;; ++turn) {
      block.RereadThreadIndex();
      const TableRef table(block, params.table.master, /*window_offset=*/0, params.window_bytes,
                           share, tiling.span_log2);
      const TileRun run = RoutedRun(tiling, ClusterBlock::index() >> tiling.span_log2,
                                    gridDim.x >> tiling.span_log2, turn);
      Route<WordOf<kRowBytes>>(block, params.table, params.lookup, run, table,
                               state.exchange.data(), state.barriers[block.warp()],
                               *params.first_bad);
      if (run.is_last) break;
      ClusterBlock::SyncWarp();
    }
    ClusterBlock::SyncCluster();  // No peer sends to this block any more.
  }
}

}  // namespace lutd::detail
