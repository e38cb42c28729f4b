// From a gather on device pointers to the kernel that runs it, and back with its first bad index.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <thread>

#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/launch/gather_kernels.cuh"
#include "lutd/detail/launch/kernel_limits.h"
#include "lutd/detail/launch/launch_config.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/launch/tiling.h"

namespace lutd::detail {

// Waits for the stream.
template <class T>
T Download(const T* from, cudaStream_t stream) {
  T value{};
  ThrowIfError(cudaMemcpyAsync(&value, from, sizeof(T), cudaMemcpyDefault, stream));
  ThrowIfError(cudaStreamSynchronize(stream));
  return value;
}

// Allocating a word for each call would take longer than most gathers. This is a template because
// only then may a header define a device variable.
template <uint32_t kCount>
__device__ std::array<uint64_t, kCount> bad_index_words;

// Borrows a word in device memory, in which a kernel reports a bad index. It starts as UINT64_MAX.
class BadIndexWord {
 public:
  explicit BadIndexWord(cudaStream_t stream) {
    void* words = nullptr;
    ThrowIfError(cudaGetSymbolAddress(&words, bad_index_words<kWords>));
    for (; is_lent_[number_].test_and_set(); number_ = (number_ + 1) % kWords) {
      if (number_ + 1 == kWords) std::this_thread::yield();
    }
    word_ = static_cast<uint64_t*>(words) + number_;
    const cudaError_t error = cudaMemsetAsync(word_, 0xff, sizeof *word_, stream);
    if (error != cudaSuccess) is_lent_[number_].clear();
    ThrowIfError(error);
  }
  BadIndexWord(const BadIndexWord&) = delete;
  BadIndexWord& operator=(const BadIndexWord&) = delete;
  ~BadIndexWord() { is_lent_[number_].clear(); }

  uint64_t* data() const { return word_; }

 private:
  static constexpr uint32_t kWords = 256;
  static inline std::array<std::atomic_flag, kWords> is_lent_;

  uint32_t number_ = 0;
  uint64_t* word_ = nullptr;
};

// With fewer, loading the table on chip takes longer than routing saves.
inline constexpr uint32_t kMinRoutedLookups = 1 << 22;
// With fewer, the streamed kernel has too few blocks to fill the GPU.
inline constexpr uint32_t kMinStreamedTiles = 64;

using GatherKernel = void (*)(GatherParams);

// On the smallest cluster that holds the table, or on the largest if that holds most of it.
// Returns false if there is none, or if one SM's L1 holds the table.
inline bool TryRouted(GatherKernel kernel, GatherParams params, cudaStream_t stream) {
  const KernelLimits limits(kernel);
  const uint64_t size_bytes = params.table.size_bytes();
  if (!limits.has_clusters || size_bytes <= limits.shared_bytes) return false;

  ThrowIfError(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  const uint64_t share_bytes = limits.shared_bytes - sizeof(RoutingState);
  const auto clusters_of = [&](uint32_t log2) {
    const LaunchConfig one(1U << log2, kThreadsPerBlock, log2, limits.shared_bytes, stream);
    return one.ClustersAtOnce(reinterpret_cast<const void*>(kernel));
  };
  uint32_t span_log2 =
      std::min<uint32_t>(std::bit_width((size_bytes - 1) / share_bytes), kMaxSpanLog2);
  uint32_t clusters = clusters_of(span_log2);
  while (clusters == 0 && span_log2 > 1) clusters = clusters_of(--span_log2);
  const uint64_t capacity_bytes = share_bytes << span_log2;
  if (clusters == 0 || !IsWorthAPart(size_bytes, capacity_bytes)) return false;

  // Loads take whole vectors, and may not pass the table's end.
  params.window_bytes = std::min(size_bytes / kVectorBytes * kVectorBytes, capacity_bytes);
  params.lookup.tiling =
      CutIntoTiles(params.table, params.lookup, Strategy::kRouted, {}, span_log2);
  const uint32_t blocks = std::min(clusters, params.lookup.tiling.tiles) << span_log2;
  const LaunchConfig config(blocks, kThreadsPerBlock, span_log2,
                            sizeof(RoutingState) + ShareBytes(params.window_bytes, span_log2),
                            stream);
  ThrowIfError(cudaLaunchKernelEx(config.get(), kernel, params));
  return true;
}

inline bool TryStreamed(GatherKernel kernel, GatherParams params, cudaStream_t stream) {
  Tiling& tiling = params.lookup.tiling;
  tiling = CutIntoTiles(params.table, params.lookup, Strategy::kStreamed);
  if (tiling.tiles < kMinStreamedTiles) return false;
  const LaunchConfig config(tiling.tiles, kThreadsPerBlock, 0, 0, stream);
  ThrowIfError(cudaLaunchKernelEx(config.get(), kernel, params));
  return true;
}

template <class Row, class Index>
void StartGather(const Row* table, size_t rows, const Index* indices, uint32_t count, Row* out,
                 GatherMode mode, uint64_t* first_bad, cudaStream_t stream) {
  GatherParams params{};
  params.first_bad = first_bad;
  params.table = {.id = 0,
                  .master = reinterpret_cast<const std::byte*>(table),
                  .rows = rows,
                  .row_bytes = sizeof(Row)};
  Lookup& lookup = params.lookup;
  lookup.operation = Operation::kGather;
  lookup.input = reinterpret_cast<const std::byte*>(indices);
  lookup.input_type = NumberType::Of(DTypeOf<Index>());
  lookup.output = reinterpret_cast<std::byte*>(out);
  lookup.count = count;
  lookup.gather.mode = mode;

  const auto low_bits = [](const void* pointer) {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(pointer) % kVectorBytes);
  };
  if ((low_bits(table) | low_bits(indices) | low_bits(out)) == 0 &&
      CanStream(params.table, lookup)) {
    if (CanRoute(sizeof(Row)) && count >= kMinRoutedLookups &&
        TryRouted(RoutedGatherKernel<sizeof(Row), sizeof(Index)>, params, stream)) {
      return;
    }
    if (TryStreamed(StreamedGatherKernel<sizeof(Row), sizeof(Index)>, params, stream)) return;
  }
  constexpr uint32_t kThreads = 256;
  params.word_bytes = WordBytes(sizeof(Row) | low_bits(table) | low_bits(out));
  const auto blocks = CeilDiv<uint64_t>(count * sizeof(Row) / params.word_bytes, kThreads);
  const LaunchConfig config(blocks, kThreads, 0, 0, stream);
  ThrowIfError(cudaLaunchKernelEx(config.get(), SimpleGatherKernel<kThreads>, params));
}

}  // namespace lutd::detail
