// Interps, as kernels that run one lookup and end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/interp/general_interp.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// How a streamed interp reads its table.
enum class Reading : uint8_t {
  kByPoint,    // Through L1, a lane for each point. Best if neighbouring points share their cell.
  kByChannel,  // Through L1, a lane for each value, so that a corner's channels share one read.
  kWhole,      // By point, from a copy in each SM.
  kPart,       // By channel, with the table's first bytes in each SM.
};

constexpr bool IsOnChip(Reading reading) { return reading >= Reading::kWhole; }

// Each block first waits for its grid and its points. With small ones, the SM's others fill that
// time.
constexpr uint32_t InterpThreads(Reading reading) {
  return IsOnChip(reading) ? kThreadsPerBlock : 128;
}

// As many as an SM has registers for.
constexpr uint32_t InterpBlocksPerSm(Reading reading, InterpMethod method) {
  if (IsOnChip(reading)) return 1;
  return reading == Reading::kByPoint && method == InterpMethod::kTetrahedral ? 5 : 4;
}

// A stage for the rows, if lanes take points.
constexpr uint32_t InterpStageBytes(Reading reading) {
  const bool is_by_point = reading == Reading::kByPoint || reading == Reading::kWhole;
  return is_by_point ? InterpThreads(reading) * kVectorBytes : 0;
}

template <Reading kReading, InterpMethod kMethod, uint32_t kRank>
__global__ void __launch_bounds__(InterpThreads(kReading), InterpBlocksPerSm(kReading, kMethod))
    StreamedInterpKernel(const __grid_constant__ LocalWork work, const uint32_t window_bytes) {
  using Block = BlockOf<InterpThreads(kReading)>;
  Block block;
  std::byte* const stage = DynamicSharedMemory();
  std::byte* const share = stage + InterpStageBytes(kReading);
  if constexpr (IsOnChip(kReading)) {
    StartFetch(share, work.table.master, window_bytes, block.thread(), Block::kThreads);
    AwaitFetch(block);
  }
  OwnFirstBad first_bad;
  LUTD_NO_UNROLL
  for (uint32_t tile = blockIdx.x; tile < work.lookup.tiling.tiles; tile += gridDim.x) {
    block.RereadThreadIndex();
    const StreamedInterp interp(block, work.table, work.lookup, {tile, 1, true}, stage, first_bad);
    const TableRef<Block> table(block, work.table.master, /*window_offset=*/0,
                                IsOnChip(kReading) ? window_bytes : 0, share, /*span_log2=*/0);
    if constexpr (kReading == Reading::kByPoint) {
      interp.template Interpolate<kMethod, kRank>(MasterRef{work.table.master});
    } else if constexpr (kReading == Reading::kWhole) {
      interp.template Interpolate<kMethod, kRank>(table.share());
    } else {
      interp.template Interpolate<kMethod, kRank>(table);
    }
    if constexpr (!IsOnChip(kReading)) break;
  }
  if (first_bad.position != UINT32_MAX) NoteBad(work.first_bad, first_bad.position);
}

// Any interp. Blocks take the tiles from the last one back.
template <class = void>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    GeneralInterpKernel(const __grid_constant__ LocalWork work) {
  const CudaBlock block;
  const TableRef table(block, work.table.master, /*window_offset=*/0, /*window_bytes=*/0,
                       DynamicSharedMemory(), /*span_log2=*/0);
  const TileRun run{work.lookup.tiling.tiles - 1 - blockIdx.x, 1, true};
  const uint64_t first_bad =
      GeneralInterp(block, work.table, work.lookup, run, NoStage()).Run(table).first_bad;
  if (first_bad != kNoBadIndex) NoteBad(work.first_bad, first_bad);
}

}  // namespace lutd::detail
