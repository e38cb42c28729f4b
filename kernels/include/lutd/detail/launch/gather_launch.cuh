// From a gather on device pointers to the kernel that runs it.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "lutd/detail/launch/fastest_way.h"
#include "lutd/detail/launch/gather_kernels.cuh"
#include "lutd/detail/launch/kernel_limits.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/launch/start_kernel.cuh"
#include "lutd/detail/launch/tiling.h"

namespace lutd::detail {

// With fewer, the first guess is that routing does not pay for loading the table.
inline constexpr uint32_t kMinRoutedLookups = 1 << 22;

// For the items from `first` on, with a kernel whose threads each take `kWords` words.
template <uint32_t kWordBytes, uint32_t kWords>
void StartRanges(void (*kernel)(LocalWork, WordRange), const LocalWork& work, cudaStream_t stream,
                 uint32_t first = 0) {
  const uint32_t row_words = work.table.row_bytes / kWordBytes;
  const uint32_t most_items = INT32_MAX / row_words;
  for (; first < work.lookup.count; first += most_items) {
    const uint32_t words = std::min(work.lookup.count - first, most_items) * row_words;
    const uint32_t blocks = CeilDiv(words, kCachedGatherThreads * kWords);
    StartKernel(kernel, {blocks, kCachedGatherThreads, 0, 0, stream}, work,
                WordRange{first, words, row_words, LargeReciprocal(row_words)});
  }
}

template <class Word>
void StartWords(const LocalWork& work, cudaStream_t stream, uint32_t first = 0) {
  StartRanges<sizeof(Word), kWordsPerThread>(WordsGatherKernel<Word>, work, stream, first);
}

// From a copy in each SM. Empty if the table does not fit, or there is not a tile for each SM.
template <class Word, class Index>
std::function<void()> OnChipWay(const LocalWork& work, cudaStream_t stream) {
  const auto kernel = OnChipGatherKernel<Word, Index>;
  const KernelLimits& limits = KernelLimits::Of(kernel);
  const uint64_t size_bytes = work.table.size_bytes();
  const uint64_t output_bytes = uint64_t{work.lookup.count} * work.table.row_bytes;
  LocalWork tiled = work;
  Tiling& tiling = tiled.lookup.tiling = CutIntoTiles(work.table, work.lookup, Strategy::kStreamed);
  tiling.tiles = output_bytes / tiling.tile_size;
  if (size_bytes > limits.shared_bytes || tiling.tiles < limits.sms) return {};
  const uint32_t blocks =
      limits.BlocksThatCopy(size_bytes, uint64_t{tiling.tiles} * kStreamedTileBytes);
  const uint32_t first_left = uint64_t{tiling.tiles} * tiling.tile_size / work.table.row_bytes;
  return [=] {
    const auto shared_bytes = static_cast<uint32_t>(size_bytes);
    StartKernel(kernel, {blocks, kThreadsPerBlock, 0, shared_bytes, stream}, tiled);
    StartWords<Word>(tiled, stream, first_left);
  };
}

// For a table of no bytes.
template <class = void>
void StartEmptyGather(const LocalWork& work, cudaStream_t stream) {
  const size_t size_bytes = size_t{work.lookup.count} * work.table.row_bytes;
  if (size_bytes != 0) ThrowIfError(cudaMemsetAsync(work.lookup.output, 0, size_bytes, stream));
  const uint32_t blocks = CeilDiv(work.lookup.count, kCachedGatherThreads);
  StartKernel(CheckIndicesKernel<>, {blocks, kCachedGatherThreads, 0, 0, stream}, work);
}

// For an encoded table, which is padded to a whole vector.
template <class = void>
void StartDecodingGather(const LocalWork& work, cudaStream_t stream) {
  if (work.table.size_bytes() == 0) return StartEmptyGather(work, stream);
  work.word_bytes() == kVectorBytes
      ? StartRanges<kVectorBytes, 1>(DecodingGatherKernel<4>, work, stream)
      : StartRanges<sizeof(float), 1>(DecodingGatherKernel<1>, work, stream);
}

// Any other gather.
template <class = void>
void StartAnyGather(const LocalWork& work, cudaStream_t stream) {
  if (work.table.size_bytes() == 0) return StartEmptyGather(work, stream);
  const uint32_t count = work.lookup.count;
  const auto cached = [&] {
    WithWordOnHost(work.word_bytes(),
                   [&]<class Word>(Word /*type*/) { StartWords<Word>(work, stream); });
  };
  // Wider words keep up with device memory as it is.
  const bool may_gain = count >= kMinTunedLookups && work.word_bytes() == 4 && work.can_stream();
  const auto on_chip = may_gain ? OnChipWay<uint32_t, void>(work, stream) : nullptr;
  on_chip ? StartFastest(work, count, {cached, on_chip}, stream) : cached();
}

template <class Row, class Index>
void StartPacks(const LocalWork& work, cudaStream_t stream) {
  constexpr uint32_t kItems = PackItems(sizeof(Row), sizeof(Index));
  const uint32_t packs = work.lookup.count / kItems;
  if (packs == 0) return StartWords<Row>(work, stream);
  const uint32_t blocks = CeilDiv(packs, kCachedGatherThreads * kPacksPerThread);
  StartKernel(PacksGatherKernel<Row, Index>, {blocks, kCachedGatherThreads, 0, 0, stream}, work);
}

// On the smallest cluster that holds the table, or on the largest if that holds most of it. Empty
// if there is none, or if one SM's L1 holds the table.
template <class Row>
std::function<void()> RoutedWay(const LocalWork& work, cudaStream_t stream) {
  const auto kernel = RoutedGatherKernel<Row>;
  const KernelLimits& limits = KernelLimits::Of(kernel);
  const uint64_t size_bytes = work.table.size_bytes();
  if (size_bytes <= limits.shared_bytes) return {};

  const uint64_t share_bytes = limits.shared_bytes - sizeof(RoutingState);
  uint32_t span_log2 =
      std::min<uint32_t>(std::bit_width((size_bytes - 1) / share_bytes), kMaxSpanLog2);
  while (span_log2 > 1 && limits.clusters[span_log2] == 0) --span_log2;
  const uint32_t clusters = limits.clusters[span_log2];
  const uint64_t capacity_bytes = share_bytes << span_log2;
  if (clusters == 0 || !IsWorthAPart(size_bytes, capacity_bytes)) return {};

  // Loads take whole vectors, and may not pass the table's end.
  const uint32_t window_bytes = std::min(size_bytes / kVectorBytes * kVectorBytes, capacity_bytes);
  Lookup routed = work.lookup;
  routed.count -= routed.count % RoundItems(sizeof(Row), span_log2);
  routed.tiling = CutIntoTiles(work.table, routed, Strategy::kRouted, {}, span_log2);
  const uint32_t blocks = std::min(clusters, routed.tiling.tiles) << span_log2;
  const uint32_t shared_bytes = sizeof(RoutingState) + ShareBytes(window_bytes, span_log2);
  return [=, &work] {
    StartKernel(kernel, {blocks, kThreadsPerBlock, span_log2, shared_bytes, stream}, work, routed,
                window_bytes);
  };
}

// For rows that are one `Row`, a word, and indices of the size of the unsigned `Index`.
template <class Row, class Index>
void StartNarrowGather(const LocalWork& work, cudaStream_t stream) {
  if (!work.can_stream()) return StartAnyGather(work, stream);
  const auto cached = [&] {
    if constexpr (sizeof(Row) == kVectorBytes) {
      StartWords<Row>(work, stream);
    } else {
      StartPacks<Row, Index>(work, stream);
    }
  };
  const uint32_t count = work.lookup.count;
  if (count < kMinTunedLookups) return cached();
  Ways ways = {cached};
  if (auto routed = RoutedWay<Row>(work, stream)) {
    ways.insert(count >= kMinRoutedLookups ? ways.begin() : ways.end(), std::move(routed));
  } else if constexpr (sizeof(Row) <= 4) {
    if (auto on_chip = OnChipWay<Row, Index>(work, stream)) ways.push_back(std::move(on_chip));
  }
  StartFastest(work, count, ways, stream);
}

}  // namespace lutd::detail
