// From pools on device pointers to the kernels that run them.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lutd/detail/launch/fastest_way.h"
#include "lutd/detail/launch/kernel_limits.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/launch/pool_kernels.cuh"
#include "lutd/detail/launch/start_kernel.cuh"
#include "lutd/detail/launch/tiling.h"

namespace lutd::detail {

inline constexpr size_t kPoolsPerLaunch = 32;

// What one thread takes of a row: a vector if it can, and otherwise one element.
template <DType kDtype, class Table = MasterRef>
using VectorPool = PlainColumns<PartialPool<kDtype, kVectorBytes / SizeOf(kDtype)>, Table>;
template <DType kDtype>
using ElementPool = PlainColumns<PartialPool<kDtype, 1>, MasterRef>;

// See DirectPool.
inline bool HasOptions(const LocalWork& work) {
  return work.lookup.pool.weights != nullptr || work.lookup.pool.reduce == Reduce::kMax;
}

// A team is as wide as a row, as far as a warp allows.
inline SlicedPool Sliced(const LocalWork& work, uint32_t pack_bytes) {
  const uint32_t packs = work.table.row_bytes / pack_bytes;
  const uint32_t lanes = std::clamp(std::bit_ceil(packs), kSmallestTeam, CudaBlock::kLanes);
  return {work, static_cast<uint32_t>(std::countr_zero(lanes))};
}

inline uint32_t SlicesOf(const SlicedPool& pool, uint32_t pack_bytes) {
  return CeilDiv(pool.work.table.row_bytes, pack_bytes << pool.team_log2);
}

// Among at most so many blocks. Returns how many get any.
inline uint32_t DealBags(SlicedPool& pool, uint32_t blocks, uint32_t threads) {
  const uint32_t teams = threads >> pool.team_log2;
  pool.bags_per_team = CeilDiv(pool.work.lookup.count, blocks * teams);
  return CeilDiv(pool.work.lookup.count, teams * pool.bags_per_team);
}

template <class Source, size_t kPools, bool kHasOptions = true>
void StartCachedPools(std::span<const LocalWork> works, cudaStream_t stream) {
  constexpr uint32_t kPackBytes = kPackBytesOf<Source>;
  std::array<SlicedPool, kPools> pools{};
  dim3 grid(1, 1, works.size());
  for (size_t i = 0; i < works.size(); ++i) {
    SlicedPool& pool = pools[i] = Sliced(works[i], kPackBytes);
    const uint32_t slices = SlicesOf(pool, kPackBytes);
    // Once there are blocks enough to keep every SM busy to the end, a team takes several bags.
    constexpr uint32_t kEnoughBlocks = 8192;
    const uint32_t blocks = CeilDiv<uint32_t>(kEnoughBlocks, slices * works.size());
    grid.x = std::max(grid.x, DealBags(pool, blocks, kCachedPoolThreads));
    grid.y = std::max(grid.y, slices);
  }
  StartKernel(CachedPoolKernel<Source, kPools, kHasOptions>,
              {grid, kCachedPoolThreads, 0, 0, stream}, pools);
}

// With the widest slices that fit an SM, if any do. The narrowest, a small team's, spans all banks.
template <DType kDtype>
void AddSlicedWay(const LocalWork& work, cudaStream_t stream, Ways& ways) {
  const auto kernel = SlicedPoolKernel<VectorPool<kDtype, LocalRef>>;
  const KernelLimits& limits = KernelLimits::Of(kernel);
  SlicedPool pool = Sliced(work, kVectorBytes);
  const auto copy_bytes = [&] {
    return work.table.rows * std::min(kVectorBytes << pool.team_log2, work.table.row_bytes);
  };
  while (copy_bytes() > limits.shared_bytes && 1U << pool.team_log2 > kSmallestTeam) {
    --pool.team_log2;
  }
  const uint32_t slices = SlicesOf(pool, kVectorBytes);
  if (copy_bytes() > limits.shared_bytes || slices > limits.sms) return;
  constexpr uint32_t kThreads = kPoolThreadsPerSm<VectorPool<kDtype, LocalRef>>;
  const dim3 grid(DealBags(pool, limits.sms / slices, kThreads), slices);
  ways.emplace_back([=, shared_bytes = static_cast<uint32_t>(copy_bytes())] {
    StartKernel(kernel, {grid, kThreads, 0, shared_bytes, stream}, pool);
  });
}

// Whether every bag takes the fast loop of a StreamedPool.
inline bool HasWholeBatches(const LocalWork& work) {
  const PoolArgs& args = work.lookup.pool;
  const bool has_plain_weights =
      args.weights == nullptr ||
      (args.reduce == Reduce::kSum && AlignmentOf(args.weights) == kVectorBytes);
  return work.bags.offsets.array == nullptr && args.bag_length % kPoolBatch == 0 &&
         !work.bags.has_padding && !args.skip_negative && has_plain_weights && work.can_stream();
}

template <DType kDtype, bool kOnChip>
void AddStreamedWay(LocalWork work, cudaStream_t stream, Ways& ways) {
  const auto kernel = StreamedPoolKernel<kDtype, kOnChip>;
  const KernelLimits& limits = KernelLimits::Of(kernel);
  if (kOnChip && work.table.size_bytes() > limits.shared_bytes) return;
  const uint64_t copy_bytes = kOnChip ? work.table.size_bytes() : 0;
  const uint64_t read_bytes = uint64_t{work.bags.indices} * std::max(work.table.row_bytes, 8U);
  const uint32_t tiles = kOnChip ? limits.BlocksThatCopy(copy_bytes, read_bytes) : 48 * limits.sms;
  const uint32_t bags_at_once = kStreamedPoolSlices / StreamedSlicesPerRow(work.table);
  Tiling& tiling = work.lookup.tiling;
  tiling.tile_size = RoundUp(CeilDiv(work.lookup.count, tiles), (kOnChip ? 2 : 1) * bags_at_once);
  tiling.tiles = CeilDiv(work.lookup.count, tiling.tile_size);
  ways.emplace_back([=] {
    const auto shared_bytes = static_cast<uint32_t>(copy_bytes);
    StartKernel(kernel,
                {work.lookup.tiling.tiles, StreamedPoolThreads(kOnChip), 0, shared_bytes, stream},
                work);
  });
}

template <DType kDtype>
void StartPool(const LocalWork& work, cudaStream_t stream) {
  const auto cached = [&] {
    work.has_vectors() ? StartCachedPools<VectorPool<kDtype>, 1>({&work, 1}, stream)
                       : StartCachedPools<ElementPool<kDtype>, 1>({&work, 1}, stream);
  };
  if (work.bags.indices < kMinTunedLookups) return cached();
  Ways ways;
  if constexpr (kDtype != DType::kFloat64) {
    if (HasWholeBatches(work)) {
      AddStreamedWay<kDtype, /*kOnChip=*/true>(work, stream, ways);
      AddStreamedWay<kDtype, /*kOnChip=*/false>(work, stream, ways);
    }
    if (work.has_vectors() && !HasOptions(work)) {
      ways.emplace_back([&] {
        StartCachedPools<VectorPool<kDtype>, 1, /*kHasOptions=*/false>({&work, 1}, stream);
      });
      AddSlicedWay<kDtype>(work, stream, ways);
      return StartFastest(work, work.bags.indices, ways, stream);
    }
  }
  ways.emplace_back(cached);
  StartFastest(work, work.bags.indices, ways, stream);
}

// Small pools whose rows are whole vectors go together, since their launches would take longer than
// they do. `start_alone` takes the others.
template <class Source>
void StartTogether(std::span<const LocalWork> works, cudaStream_t stream, const auto& start_alone) {
  if (works.size() == 1) return start_alone(works[0], stream);
  std::vector<LocalWork> small;
  for (const LocalWork& work : works) {
    if (work.has_vectors() && work.bags.indices < kMinTunedLookups &&
        work.table.row_bytes <= 4 * kKiB) {
      small.push_back(work);
    } else {
      start_alone(work, stream);
    }
  }
  for (size_t first = 0; first < small.size(); first += kPoolsPerLaunch) {
    const size_t count = std::min(small.size() - first, kPoolsPerLaunch);
    StartCachedPools<Source, kPoolsPerLaunch>({&small[first], count}, stream);
  }
}

// Each has at least one bag, and a table of `kDtype`.
template <DType kDtype>
void StartPools(std::span<const LocalWork> works, cudaStream_t stream) {
  StartTogether<VectorPool<kDtype>>(works, stream, StartPool<kDtype>);
}

template <Encoding kEncoding>
void StartWideCodesPool(const LocalWork& work, cudaStream_t stream) {
  const auto cached = [&] {
    StartCachedPools<DecodedColumns<kWideColumns, kEncoding, MasterRef>, 1>({&work, 1}, stream);
  };
  if (work.bags.indices < kMinTunedLookups || HasOptions(work)) return cached();
  using Source = DecodedColumns<kWideColumns, kEncoding, LocalRef>;
  const auto kernel = EncodedPoolKernel<Source>;
  const KernelLimits& limits = KernelLimits::Of(kernel);
  SlicedPool pool = Sliced(work, kPackBytesOf<Source>);
  const uint32_t slices = SlicesOf(pool, kPackBytesOf<Source>);
  const uint64_t shared_bytes = ShareBytes(work.table.size_bytes(), 0);
  if (shared_bytes > limits.shared_bytes || slices > limits.sms) return cached();
  constexpr uint32_t kThreads = kPoolThreadsPerSm<Source>;
  const dim3 grid(DealBags(pool, limits.sms / slices, kThreads), slices);
  const auto on_chip = [&] {
    StartKernel(kernel, {grid, kThreads, 0, static_cast<uint32_t>(shared_bytes), stream}, pool);
  };
  StartFastest(work, work.bags.indices, {on_chip, cached}, stream);
}

// The same for encoded tables, each of which is padded to a whole vector.
template <class = void>
void StartEncodedPools(std::span<const LocalWork> works, cudaStream_t stream) {
  using AnyVector = DecodedColumns<4, Encoding::kNone, MasterRef>;
  StartTogether<AnyVector>(works, stream, [](const LocalWork& work, cudaStream_t on) {
    if (work.has_wide_codes()) {
      work.table.encoding == Encoding::kInt8 ? StartWideCodesPool<Encoding::kInt8>(work, on)
                                             : StartWideCodesPool<Encoding::kInt4>(work, on);
    } else if (work.has_vectors()) {
      StartCachedPools<AnyVector, kPoolsPerLaunch>({&work, 1}, on);
    } else {
      StartCachedPools<DecodedColumns<1, Encoding::kNone, MasterRef>, 1>({&work, 1}, on);
    }
  });
}

}  // namespace lutd::detail
