// The usual homes of a table, for the examples to be timed against. Each is a kernel parameter
// whose `Open` gives something with an `operator[]`.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "lutd/kernels.cuh"

namespace lutd::examples {

// A row, read in the widest words that divide it.
template <class Row>
struct Words {
  using Word = detail::BitsOf<std::array<std::byte, detail::WordBytes(sizeof(Row))>>;
  static constexpr uint32_t kCount = sizeof(Row) / detail::WordBytes(sizeof(Row));

  template <class Read>
  static __device__ Row Gather(uint32_t row, const Read& read) {
    std::array<Word, kCount> words;
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i) words[i] = read(row * kCount + i);
    return cuda::std::bit_cast<Row>(words);
  }
};

struct Home {
  __device__ size_t size() const { return rows; }
  size_t rows;
};

template <class Row>
struct Ldg : Home {
  using Word = typename Words<Row>::Word;

  explicit Ldg(const DeviceTable<Row>& table)
      : Home{table.size()}, words(reinterpret_cast<const Word*>(table.data())) {}

  __device__ Ldg Open() const { return *this; }
  __device__ Row operator[](uint32_t row) const {
    return Words<Row>::Gather(row, [&](uint32_t i) { return __ldg(words + i); });
  }

  const Word* words;
};

// The caller destroys the texture.
template <class Row>
struct Texture : Home {
  using Word = typename Words<Row>::Word;

  explicit Texture(const DeviceTable<Row>& table) : Home{table.size()} {
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {const_cast<Row*>(table.data()), cudaCreateChannelDesc<Word>(),
                           rows * sizeof(Row)};
    const cudaTextureDesc plain{};
    detail::ThrowIfError(cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
  }

  __device__ Texture Open() const { return *this; }
  __device__ Row operator[](uint32_t row) const {
    return Words<Row>::Gather(
        row, [&](uint32_t i) { return tex1Dfetch<Word>(texture, static_cast<int>(i)); });
  }

  cudaTextureObject_t texture = 0;
};

inline constexpr size_t kConstantBytes = 64 * detail::kKiB;
static __constant__ uint4 constant_memory[kConstantBytes / sizeof(uint4)];  // NOLINT(*-c-arrays)

template <class Row>
struct Constant : Home {
  explicit Constant(const DeviceTable<Row>& table) : Home{table.size()} {
    detail::ThrowIfError(cudaMemcpyToSymbol(constant_memory, table.data(), rows * sizeof(Row), 0,
                                            cudaMemcpyDeviceToDevice));
  }

  __device__ Constant Open() const { return *this; }
  __device__ Row operator[](uint32_t row) const {
    const auto* const words = reinterpret_cast<const typename Words<Row>::Word*>(constant_memory);
    return Words<Row>::Gather(row, [&](uint32_t i) { return words[i]; });
  }
};

// A copy in each block's shared memory.
template <class Row>
struct BlockCopy : Home {
  explicit BlockCopy(const DeviceTable<Row>& table)
      : Home{table.size()}, vectors(reinterpret_cast<const uint4*>(table.data())) {}

  constexpr uint32_t shared_bytes() const {
    return detail::RoundUp(rows * sizeof(Row), sizeof(uint4));
  }

  __device__ BlockCopy Open() const {
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < shared_bytes() / sizeof(uint4); i += blockDim.x) {
      Copy()[i] = __ldg(vectors + i);
    }
    __syncthreads();
    return *this;
  }
  __device__ Row operator[](uint32_t row) const {
    const auto* const words = reinterpret_cast<const typename Words<Row>::Word*>(Copy());
    return Words<Row>::Gather(row, [&](uint32_t i) { return words[i]; });
  }

  static __device__ uint4* Copy() {
    extern __shared__ uint4 block_copy[];  // NOLINT(*-c-arrays): CUDA's only spelling.
    return block_copy;
  }

  const uint4* vectors;
};

// An ordinary grid, with a thread for each item.
template <class Body, class... Homes>
__global__ void ItemPerThread(size_t items, Body body, Homes... homes) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const std::tuple tables{homes.Open()...};
  if (i < items) std::apply([&](const auto&... all) { body(i, all...); }, tables);
}

// Each block takes `run` neighbouring items, then the run a grid further on, and so on.
template <class Body, class... Homes>
__global__ void RunPerBlock(size_t items, uint32_t run, Body body, Homes... homes) {
  const std::tuple tables{homes.Open()...};
  for (size_t first = size_t{blockIdx.x} * run; first < items; first += size_t{gridDim.x} * run) {
    const size_t end = min(items, first + run);
    for (size_t i = first + threadIdx.x; i < end; i += blockDim.x) {
      std::apply([&](const auto&... all) { body(i, all...); }, tables);
    }
  }
}

}  // namespace lutd::examples
