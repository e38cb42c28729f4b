#include <algorithm>
#include <array>
#include <memory>

#include "tests/bench/baseline_parts.cuh"

namespace lutd::bench {
namespace {

constexpr uint32_t kConstantBytes = 64 * kKiB;

__constant__ std::array<uint4, kConstantBytes / sizeof(uint4)> constant_table;

struct ConstantReader : CachedReader {
  __device__ explicit ConstantReader(const Launch& /*launch*/) {}

  template <class T>
  __device__ T Get(uint32_t position) const {
    return reinterpret_cast<const T*>(&constant_table)[position];
  }
};

struct TextureReader : CachedReader {
  __device__ explicit TextureReader(const Launch& launch) : texture(launch.texture) {}

  template <class T>
  __device__ T Get(uint32_t position) const {
    return tex1Dfetch<T>(texture, static_cast<int>(position));
  }

  cudaTextureObject_t texture;
};

class Texture {
 public:
  Texture(const Problem& problem, cudaChannelFormatDesc format) {
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {problem.table, format, problem.table_bytes};
    const cudaTextureDesc sampling{};
    detail::ThrowIfError(cudaCreateTextureObject(&handle_, &resource, &sampling, nullptr));
  }
  Texture(const Texture&) = delete;
  Texture& operator=(const Texture&) = delete;
  ~Texture() { cudaDestroyTextureObject(handle_); }

  cudaTextureObject_t get() const { return handle_; }

 private:
  cudaTextureObject_t handle_ = 0;
};

// Rows of up to 8 bytes. A unit is as many lookups as fill a vector with indices or with rows, so
// both streams are coalesced.
template <class Index, class Row>
struct NarrowGather {
  using Element = Row;
  static constexpr uint32_t kLookups = sizeof(uint4) / std::max(sizeof(Index), sizeof(Row));
  static constexpr uint32_t kShortUnroll = 1;

  static double UnitsPerItem(const Problem& /*problem*/) { return 1.0 / kLookups; }

  template <uint32_t kUnroll, class Reader>
  __device__ static void Run(const Launch& launch, const Reader& table) {
    using Indices = std::array<Index, kLookups>;
    launch.ForEachTile<kUnroll>([&](uint32_t first) {
      std::array<Indices, kUnroll> indices;
      std::array<std::array<Row, kLookups>, kUnroll> rows;
      for (uint32_t u = 0; u < kUnroll; ++u) {
        indices[u] = launch.Read<Indices>(first + u * blockDim.x);
      }
#pragma unroll
      for (uint32_t u = 0; u < kUnroll; ++u) {
#pragma unroll
        for (uint32_t i = 0; i < kLookups; ++i) rows[u][i] = table.template Get<Row>(indices[u][i]);
      }
      for (uint32_t u = 0; u < kUnroll; ++u)
        launch.Write(first + u * blockDim.x, rows[u], launch.hints.evict_output);
    });
  }
};

// Rows of any size. A unit is one word of the output, so neighbouring lanes share a row. With
// `kWords` 0, the sizes of a row and of an index are run-time values; otherwise indices have 32
// bits.
template <class RowWord, uint32_t kWords = 0>
struct WideGather {
  using Element = RowWord;
  static constexpr uint32_t kShortUnroll = sizeof(RowWord) >= sizeof(uint2) ? 2 : 4;

  static double UnitsPerItem(const Problem& problem) {
    return static_cast<double>(problem.output_bytes) / sizeof(RowWord);
  }

  template <uint32_t kUnroll, class Reader>
  __device__ static void Run(const Launch& launch, const Reader& table) {
    const uint32_t words = kWords != 0 ? kWords : launch.output_bytes / sizeof(RowWord);
    const uint32_t last = launch.items * words - 1;
    launch.ForEachTile<kUnroll>([&](uint32_t first) {
      // Threads past the end repeat the last unit, which is cheaper than a branch.
      const auto unit = [&](uint32_t u) { return std::min(first + u * blockDim.x, last); };
      std::array<uint32_t, kUnroll> sources;
      std::array<RowWord, kUnroll> values;
      WithUnsigned(kWords != 0 ? sizeof(uint32_t) : launch.input_bytes, [&](auto index) {
#pragma unroll
        for (uint32_t u = 0; u < kUnroll; ++u) {
          sources[u] = launch.Read<decltype(index)>(unit(u) / words) * words + unit(u) % words;
        }
      });
      for (uint32_t u = 0; u < kUnroll; ++u) values[u] = table.template Get<RowWord>(sources[u]);
      for (uint32_t u = 0; u < kUnroll; ++u)
        launch.Write(unit(u), values[u], launch.hints.evict_output);
    });
  }
};

template <class Gather, uint32_t kUnroll, class Reader>
__global__ void __launch_bounds__(Reader::kMaxThreads, 1) GatherKernel(const Launch launch) {
  Gather::template Run<kUnroll>(launch, Reader(launch));
}

template <class Gather, uint32_t kUnroll, class Reader>
Kernel KernelOf(const Problem& problem) {
  return {.function = GatherKernel<Gather, kUnroll, Reader>,
          .unroll = kUnroll,
          .units_per_item = Gather::UnitsPerItem(problem),
          .asks_about_output = true};
}

template <class Gather>
std::vector<Baseline> BaselinesOf(const Problem& problem) {
  using Element = typename Gather::Element;
  constexpr uint32_t kShort = Gather::kShortUnroll;
  constexpr uint32_t kMiddle = 2 * kShort;
  constexpr uint32_t kLong = 4 * kShort;

  Baseline ldg{kLdg};
  AddCached(KernelOf<Gather, kShort, LdgReader>(problem), ldg);
  AddCached(KernelOf<Gather, kMiddle, LdgReader>(problem), ldg);
  AddCached(KernelOf<Gather, kLong, LdgReader>(problem), ldg);

  Baseline texture{kTexture};
  if (problem.table_bytes / sizeof(Element) <=
      detail::Attribute(cudaDevAttrMaxTexture1DLinearWidth)) {
    const auto object = std::make_shared<Texture>(problem, cudaCreateChannelDesc<Element>());
    AddCached(KernelOf<Gather, kShort, TextureReader>(problem), texture, object->get());
    AddCached(KernelOf<Gather, kLong, TextureReader>(problem), texture, object->get());
    texture.resource = object;
  }

  Baseline constant{kConstant};
  if (problem.table_bytes <= kConstantBytes) {
    detail::ThrowIfError(cudaMemcpyToSymbol(constant_table, problem.table, problem.table_bytes, 0,
                                            cudaMemcpyDeviceToDevice));
    AddCached(KernelOf<Gather, kShort, ConstantReader>(problem), constant);
  }

  Baseline block_copy{kBlockCopy};
  AddBlockCopy(KernelOf<Gather, kLong, BlockCopyReader>(problem), problem.table_bytes, block_copy);
  return {ldg, texture, constant, block_copy};
}

}  // namespace

std::vector<Baseline> GatherBaselines(const Problem& problem) {
  const uint32_t row_bytes = problem.output_bytes;
  if (problem.input_bytes == sizeof(uint32_t)) {
    if (row_bytes == 12) return BaselinesOf<WideGather<uint32_t, 3>>(problem);
    if (row_bytes == 16) return BaselinesOf<WideGather<uint4, 1>>(problem);
    if (row_bytes == 64) return BaselinesOf<WideGather<uint4, 4>>(problem);
    if (row_bytes == 256) return BaselinesOf<WideGather<uint4, 16>>(problem);
  }
  return WithUnsigned(problem.input_bytes, [&](auto index) {
    using Index = decltype(index);
    if (row_bytes % sizeof(uint4) == 0) return BaselinesOf<WideGather<uint4>>(problem);
    return WithUnsigned(row_bytes, [&](auto word) {
      using RowWord = Word<sizeof(word)>;
      return row_bytes == sizeof(RowWord) ? BaselinesOf<NarrowGather<Index, RowWord>>(problem)
                                          : BaselinesOf<WideGather<RowWord>>(problem);
    });
  });
}

}  // namespace lutd::bench
