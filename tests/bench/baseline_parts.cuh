// What the baselines' kernels share: the streams, the readers of a table, and the launch.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>
#include <tuple>

#include "common/sizes.h"
#include "tests/bench/baselines.h"
#include "tests/bench/gpu.h"

namespace lutd::bench {

// The type that loads `kBytes` in one instruction.
template <size_t kBytes>
using Word = std::tuple_element_t<std::countr_zero(kBytes),
                                  std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;

template <class To, class From>
__device__ To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// The input and the output pass through once, and should not push the table out of the caches.
// What serves that best depends on the table's size and on where the streams live.
struct Hints {
  bool input_past_l1 = false;  // Otherwise it is the first to be evicted.
  bool evict_output = true;    // Only gathers ask; the choice would cost the others registers.
};

// A kernel's parameter.
struct Launch : Problem {
  template <class T>
  __device__ T Read(uint32_t position) const {
    const auto* const from = reinterpret_cast<const Word<sizeof(T)>*>(input) + position;
    return BitCast<T>(hints.input_past_l1 ? __ldcg(from) : __ldcs(from));
  }

  template <class T>
  __device__ void Write(uint32_t position, const T& value, bool evict = true) const {
    using Bits = Word<sizeof(T)>;
    Bits* const to = reinterpret_cast<Bits*>(output) + position;
    if (evict) {
      __stcs(to, BitCast<Bits>(value));
    } else {
      __stwb(to, BitCast<Bits>(value));
    }
  }

  // Calls `run` with this thread's first unit of work in each of its block's tiles. A tile has
  // `kUnroll` units for each thread, `blockDim.x` apart.
  template <uint32_t kUnroll, class Run>
  __device__ void ForEachTile(const Run& run) const {
#pragma unroll 1
    for (uint32_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      run(tile * kUnroll * blockDim.x + threadIdx.x);
    }
  }

  uint32_t tiles;
  Hints hints;
  cudaTextureObject_t texture;
};

// A reader says how large its blocks may be. All threads of a block make theirs together.
struct CachedReader {
  static constexpr uint32_t kMaxThreads = 1024;
};

class LdgReader : public CachedReader {
 public:
  __device__ explicit LdgReader(const Launch& launch) : table_(launch.table) {}

  template <class T>
  __device__ T Get(uint32_t position) const {
    return BitCast<T>(__ldg(reinterpret_cast<const Word<sizeof(T)>*>(table_) + position));
  }

 private:
  const std::byte* table_;
};

class BlockCopyReader {
 public:
  static constexpr uint32_t kMaxThreads = 256;

  __device__ explicit BlockCopyReader(const Launch& launch) {
    const auto vectors = CeilDiv<uint32_t>(launch.table_bytes, sizeof(uint4));
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < vectors; i += blockDim.x) {
      Copy()[i] = LdgReader(launch).Get<uint4>(i);
    }
    __syncthreads();
  }

  template <class T>
  __device__ T Get(uint32_t position) const {
    const auto bits = reinterpret_cast<const Word<sizeof(T)>*>(Copy())[position];
    return BitCast<T>(bits);
  }

 private:
  __device__ static uint4* Copy() {
    extern __shared__ uint4 copy[];  // NOLINT(modernize-avoid-c-arrays): CUDA's only spelling.
    return copy;
  }
};

struct Kernel {
  void (*function)(Launch);
  uint32_t unroll;
  double units_per_item;
  std::string description = "unroll " + std::to_string(unroll);
  bool asks_about_output = false;  // See `Hints`.

  // `Launch::tiles` for blocks of this many threads.
  uint32_t Tiles(const Problem& problem, uint32_t threads) const {
    return CeilDiv(static_cast<uint32_t>(problem.items * units_per_item), threads * unroll);
  }
};

// For a kernel that reads the table through a cache: a block for each tile, and all of L1.
inline void AddCached(const Kernel& kernel, Baseline& baseline, cudaTextureObject_t texture = 0) {
  detail::ThrowIfError(cudaFuncSetAttribute(
      kernel.function, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxL1));
  const auto add = [&](uint32_t threads, Hints hints) {
    baseline.configurations.push_back(
        {kernel.description + ", " + std::to_string(threads) + " threads, " +
             (hints.input_past_l1 ? "ld.cg" : "ld.cs") + (hints.evict_output ? ", st.cs" : ""),
         [=](const Problem& problem, cudaStream_t stream) {
           const uint32_t tiles = kernel.Tiles(problem, threads);
           kernel.function<<<tiles, threads, 0, stream>>>({problem, tiles, hints, texture});
         }});
  };
  for (const uint32_t threads : {256U, CachedReader::kMaxThreads}) {
    add(threads, {});
    add(threads, {.input_past_l1 = true});
  }
  if (kernel.asks_about_output) add(256, {.input_past_l1 = true, .evict_output = false});
}

// For a kernel with a `BlockCopyReader`. Blocks that live longer spend less on their copies, but
// share the work out less evenly.
inline void AddBlockCopy(const Kernel& kernel, uint32_t table_bytes, Baseline& baseline) {
  constexpr uint32_t kThreads = BlockCopyReader::kMaxThreads;
  const uint32_t limit_bytes = detail::Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const uint64_t sms = detail::Attribute(cudaDevAttrMultiProcessorCount);
  const auto shared_bytes = RoundUp<uint64_t>(table_bytes, sizeof(uint4));
  if (shared_bytes > limit_bytes) return;
  detail::ThrowIfError(cudaFuncSetAttribute(
      kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(limit_bytes)));
  for (const uint32_t ratio : {2, 8, 32}) {
    baseline.configurations.push_back(
        {kernel.description + ", a block streams " + std::to_string(ratio) + " times its copy",
         [=](const Problem& problem, cudaStream_t stream) {
           const uint32_t tiles = kernel.Tiles(problem, kThreads);
           const uint64_t wanted = CeilDiv(problem.traffic_bytes(), ratio * shared_bytes);
           const uint32_t blocks = std::min<uint64_t>(RoundUp(wanted, sms), tiles);
           kernel.function<<<blocks, kThreads, shared_bytes, stream>>>({problem, tiles, {}, 0});
         }});
  }
}

}  // namespace lutd::bench
