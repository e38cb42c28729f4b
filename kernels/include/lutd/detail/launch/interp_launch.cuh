// From an interp on device pointers to the kernel that runs it.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <functional>

#include "lutd/detail/launch/fastest_way.h"
#include "lutd/detail/launch/interp_kernels.cuh"
#include "lutd/detail/launch/kernel_limits.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/launch/start_kernel.cuh"
#include "lutd/detail/launch/tiling.h"

namespace lutd::detail {

// Runs the last tiles, or all if there are no more.
template <class = void>
void StartGeneralInterp(LocalWork work, uint32_t last_tiles, cudaStream_t stream) {
  work.lookup.tiling = CutIntoTiles(work.table, work.lookup, Strategy::kStaged);
  const uint32_t blocks = std::min(work.lookup.tiling.tiles, last_tiles);
  StartKernel(GeneralInterpKernel<>, {blocks, kThreadsPerBlock, 0, 0, stream}, work);
}

template <Reading kReading>
auto StreamedInterpKernelFor(const InterpArgs& args) {
  using enum InterpMethod;
  if (args.method == kTetrahedral) return StreamedInterpKernel<kReading, kTetrahedral, 3>;
  if (args.rank == 3) return StreamedInterpKernel<kReading, kLinear, 3>;
  if (args.rank == 2) return StreamedInterpKernel<kReading, kLinear, 2>;
  return StreamedInterpKernel<kReading, kLinear, 1>;
}

// Adds nothing if the table cannot be read so.
template <Reading kReading>
void AddInterpWay(LocalWork work, cudaStream_t stream, Ways& ways) {
  Lookup& lookup = work.lookup;
  const uint32_t row_bytes = lookup.interp.result_bytes;
  constexpr uint32_t kStageBytes = InterpStageBytes(kReading);
  if (kStageBytes != 0 && row_bytes > kVectorBytes) return;
  const auto kernel = StreamedInterpKernelFor<kReading>(lookup.interp);
  const KernelLimits& limits = KernelLimits::Of(kernel);
  const uint64_t size_bytes = work.table.size_bytes();
  // A part leaves L1 enough lines for the reads of L2 in flight.
  const uint32_t part_bytes = limits.shared_bytes * 6 / 7 / kStripeBytes * kStripeBytes;
  uint32_t window_bytes = 0;
  if constexpr (kReading == Reading::kWhole) {
    if (kStageBytes + ShareBytes(size_bytes, 0) > limits.shared_bytes) return;
    window_bytes = size_bytes;
  } else if constexpr (kReading == Reading::kPart) {
    if (size_bytes <= limits.shared_bytes || size_bytes > 3 * uint64_t{part_bytes}) return;
    window_bytes = part_bytes;
  }

  // On chip, each SM has one block, and the same number of tiles. Otherwise a block has one tile.
  const bool is_cube_by_point = kReading == Reading::kByPoint && lookup.interp.rank == 3;
  const uint32_t tile_bytes = is_cube_by_point ? 96 * kKiB : 32 * kKiB;
  const uint32_t most_points = (IsOnChip(kReading) ? kMiB : tile_bytes) /
                               std::max<uint32_t>(row_bytes, lookup.interp.rank * sizeof(float));
  const uint32_t tiles = RoundUp(CeilDiv(lookup.count, most_points),
                                 limits.sms * InterpBlocksPerSm(kReading, lookup.interp.method));
  const uint32_t points = RoundUp(CeilDiv(lookup.count, tiles), 256U);
  lookup.tiling = CutIntoTiles(work.table, lookup, Strategy::kStreamed);
  lookup.tiling.tile_size = points * row_bytes;
  lookup.tiling.tiles = CeilDiv(lookup.count, points);
  const uint32_t blocks = std::min(lookup.tiling.tiles, IsOnChip(kReading) ? limits.sms : tiles);
  const uint32_t shared_bytes = kStageBytes + ShareBytes(window_bytes, 0);
  ways.emplace_back([=] {
    StartKernel(kernel, {blocks, InterpThreads(kReading), 0, shared_bytes, stream}, work,
                window_bytes);
  });
}

// For 1 to MaxLookupsPerLaunch points, in a table that is padded to a whole vector.
template <class = void>
void StartInterp(const LocalWork& work, cudaStream_t stream) {
  // The streamed loop stores whole vectors, so it leaves out the last few points.
  LocalWork streamed = work;
  uint32_t& count = streamed.lookup.count;
  count -= count % (kVectorBytes / sizeof(float));
  if (count == 0 || !work.can_stream()) return StartGeneralInterp(work, UINT32_MAX, stream);
  if (count != work.lookup.count) StartGeneralInterp(work, /*last_tiles=*/2, stream);

  Ways ways;
  AddInterpWay<Reading::kByPoint>(streamed, stream, ways);
  if (ways.empty() || count >= kMinTunedLookups)
    AddInterpWay<Reading::kByChannel>(streamed, stream, ways);
  if (count < kMinTunedLookups) return ways[0]();
  AddInterpWay<Reading::kWhole>(streamed, stream, ways);
  AddInterpWay<Reading::kPart>(streamed, stream, ways);
  StartFastest(work, count, ways, stream);
}

}  // namespace lutd::detail
