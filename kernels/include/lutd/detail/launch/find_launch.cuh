// From a find or a lookup by key, on device pointers, to the kernels that run it.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "lutd/detail/launch/fastest_way.h"
#include "lutd/detail/launch/find_kernels.cuh"
#include "lutd/detail/launch/kernel_limits.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/launch/scratch.h"
#include "lutd/detail/launch/start_kernel.cuh"

namespace lutd::detail {

// Among at most so many blocks.
template <IndexPlace kPlace>
void StartFindBlocks(FindWork work, uint32_t blocks, cudaStream_t stream) {
  Lookup& lookup = work.find.lookup;
  lookup.tiling.tile_size =
      RoundUp(CeilDiv(lookup.count, blocks), FindThreads(kPlace) * kFindBatch);
  StartKernel(FindKernel<kPlace>,
              {CeilDiv(lookup.count, lookup.tiling.tile_size), FindThreads(kPlace), 0,
               work.window_bytes + work.rows_copy_bytes, stream},
              work);
}

// Adds nothing if the SM's share of the index does not fit.
template <IndexPlace kPlace>
void AddFindWay(FindWork work, uint64_t window_bytes, cudaStream_t stream, Ways& ways) {
  const KernelLimits& limits = KernelLimits::Of(FindKernel<kPlace>);
  if (window_bytes == 0 || window_bytes > limits.shared_bytes) return;
  work.window_bytes = window_bytes;
  const uint64_t rows_bytes = RoundUp<uint64_t>(work.rows.size_bytes(), kVectorBytes);
  if (window_bytes + rows_bytes <= limits.shared_bytes) work.rows_copy_bytes = rows_bytes;
  const uint64_t moved_bytes = uint64_t{work.find.lookup.count} * sizeof(uint64_t);
  const uint32_t blocks = limits.BlocksThatCopy(window_bytes + work.rows_copy_bytes, moved_bytes);
  ways.emplace_back([=] { StartFindBlocks<kPlace>(work, blocks, stream); });
}

// On the smallest cluster that holds the slots beside the pilots. Beyond 8 SMs, and with only part
// of them, routing gains nothing.
template <uint32_t kSpanLog2 = 1>
void AddRoutedFindWay(FindWork work, cudaStream_t stream, Ways& ways) {
  const auto kernel = RoutedFindKernel<kSpanLog2>;
  const KernelLimits& limits = KernelLimits::Of(kernel);
  const KeyIndex index = KeyIndex::For(work.find.table.keys);
  const uint32_t pilots_bytes = RoundUp(index.slots_offset, kStripeBytes);
  work.window_bytes = index.size_bytes() - pilots_bytes;
  const uint64_t shared_bytes =
      sizeof(RoutingState) + pilots_bytes + ShareBytes(work.window_bytes, kSpanLog2);
  if (shared_bytes > limits.shared_bytes) {
    if constexpr (kSpanLog2 < 3) AddRoutedFindWay<kSpanLog2 + 1>(work, stream, ways);
    return;
  }
  const uint32_t blocks = limits.clusters[kSpanLog2] << kSpanLog2;
  if (blocks == 0) return;
  work.find.lookup.tiling.tile_size =
      RoundUp(CeilDiv(work.find.lookup.count, blocks), kThreadsPerBlock);
  ways.emplace_back([=] {
    StartKernel(kernel,
                {blocks, kThreadsPerBlock, kSpanLog2, static_cast<uint32_t>(shared_bytes), stream},
                work, pilots_bytes);
  });
}

// For 1 to 2^31 keys.
template <class = void>
void StartFind(const FindWork& work, cudaStream_t stream) {
  const uint32_t count = work.find.lookup.count;
  const auto cached = [&] { StartFindBlocks<IndexPlace::kCache>(work, 1 << 14, stream); };
  if (count < kMinTunedLookups) return cached();
  const TableDescriptor& index = work.find.table;
  Ways ways;
  AddFindWay<IndexPlace::kWhole>(work, index.size_bytes(), stream, ways);
  if (ways.empty()) {
    const uint32_t shared_bytes = KernelLimits::Of(FindKernel<IndexPlace::kWindow>).shared_bytes;
    AddFindWay<IndexPlace::kWindow>(work, IndexWindowBytes(index.keys, shared_bytes), stream, ways);
    AddRoutedFindWay(work, stream, ways);
  }
  ways.emplace_back(cached);
  LocalWork timed = work.find;
  timed.table.row_bytes = work.rows.row_bytes;  // A gather has trials of its own.
  StartFastest(timed, count, ways, stream);
}

// Starts the first step of a lookup by key, and returns what is left to do. That must be started
// before `scratch` is destroyed.
template <class = void>
std::optional<LocalWork> StartKeyStep(const LocalWork& work, const KeyStep& keys,
                                      std::vector<Scratch>& scratch, cudaStream_t stream) {
  const uint32_t row_bytes = work.table.row_bytes;
  if (work.lookup.operation == Operation::kGather && !work.table.is_encoded() &&
      work.table.size_bytes() != 0 && row_bytes <= 8 && row_bytes == work.word_bytes()) {
    LocalWork find = work.Steps(keys, work.lookup.output).first;
    find.first_bad = work.first_bad;
    StartFind({find, work.table}, stream);
    return std::nullopt;
  }
  if (work.items() == 0) return work;
  const Scratch& numbers = scratch.emplace_back(work.items() * sizeof(int32_t), stream);
  const auto [find, rest] = work.Steps(keys, numbers.get());
  StartFind({find}, stream);
  return rest;
}

}  // namespace lutd::detail
