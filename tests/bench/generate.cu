// Each number is a hash of its position, so every run sees the same data.
#include <cuda_fp16.h>

#include <algorithm>

#include "common/sizes.h"
#include "tests/bench/gpu.h"
#include "tests/bench/problem.h"

namespace lutd::bench {
namespace {

// Independent sequences of random numbers.
enum class Seed : uint8_t { kTable = 1, kInput, kChoice, kPicture };

// SplitMix64.
__device__ uint32_t Random(Seed seed, uint64_t position) {
  uint64_t x = (position + (static_cast<uint64_t>(seed) << 56)) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x >> 32;
}

__device__ float RandomFraction(Seed seed, uint64_t position) {
  return static_cast<float>(Random(seed, position) >> 8) * 0x1p-24F;
}

// Random levels on a coarse lattice, blended in between, plus grain of one 8-bit step.
__device__ float Pixel(uint32_t position, uint32_t channel) {
  constexpr uint32_t kWidth = 4096;
  constexpr uint32_t kSpacing = 128;
  constexpr float kGrain = 1.0F / 256;
  const uint32_t x = position % kWidth;
  const uint32_t y = position / kWidth;
  const auto level = [&](uint32_t right, uint32_t down) {
    const uint64_t node = uint64_t{y / kSpacing + down} * kWidth + x / kSpacing + right;
    return RandomFraction(Seed::kPicture, node * 4 + channel);
  };
  const auto blend = [](float from, float to, uint32_t at) {
    return from + (to - from) * static_cast<float>(at % kSpacing) / kSpacing;
  };
  const float smooth =
      blend(blend(level(0, 0), level(1, 0), x), blend(level(0, 1), level(1, 1), x), y);
  return smooth * (1 - kGrain) +
         kGrain * RandomFraction(Seed::kInput, uint64_t{position} * 4 + channel);
}

struct Bits {
  __device__ uint32_t operator()(uint32_t position) const { return Random(Seed::kTable, position); }
};

struct Fractions {
  __device__ float operator()(uint32_t position) const {
    return RandomFraction(Seed::kTable, position);
  }
};

struct Points {
  __device__ float operator()(uint32_t position) const {
    return distribution == Distribution::kImage ? Pixel(position / axes, position % axes)
                                                : RandomFraction(Seed::kInput, position);
  }

  Distribution distribution;
  uint32_t axes;
};

struct Indices {
  __device__ uint32_t operator()(uint32_t position) const {
    const auto size = static_cast<float>(rows);
    if (distribution == Distribution::kImage) {
      return std::min(static_cast<uint32_t>(Pixel(position, 0) * size), rows - 1);
    }
    if (distribution == Distribution::kZipf) {
      // A rank whose logarithm is uniform has a density of 1 / rank. Multiplying by a prime
      // permutes the rows.
      constexpr uint64_t kPrime = 2'654'435'761;
      const float rank = powf(size + 1, RandomFraction(Seed::kInput, position));
      return static_cast<uint32_t>(rank) * kPrime % rows;
    }
    const bool is_hot =
        distribution == Distribution::kHot && RandomFraction(Seed::kChoice, position) < 0.9F;
    const RowRange range = is_hot ? hot : RowRange{0, rows};
    return range.first + __umulhi(Random(Seed::kInput, position), range.end - range.first);
  }

  Distribution distribution;
  uint32_t rows;
  RowRange hot;
};

template <class T, class Source>
__global__ void FillKernel(T* numbers, uint32_t count, Source source) {
  const uint32_t position = blockIdx.x * blockDim.x + threadIdx.x;
  if (position < count) numbers[position] = source(position);
}

template <class T, class Source>
void Fill(std::byte* memory, uint64_t size_bytes, Source source) {
  constexpr uint32_t kThreads = 512;
  const uint32_t count = CeilDiv(size_bytes, sizeof(T));
  FillKernel<<<CeilDiv(count, kThreads), kThreads>>>(reinterpret_cast<T*>(memory), count, source);
  Finish();
}

}  // namespace

void GenerateTable(const Cell& cell, const Problem& problem) {
  if (cell.table.dtype == DType::kFloat32) {
    Fill<float>(problem.table, problem.table_bytes, Fractions{});
  } else if (cell.table.dtype == DType::kFloat16) {
    Fill<__half>(problem.table, problem.table_bytes, Fractions{});
  } else {
    Fill<uint32_t>(problem.table, problem.table_bytes, Bits{});
  }
}

void GenerateInput(const Cell& cell, const Problem& problem) {
  const uint64_t size_bytes = uint64_t{problem.items} * problem.input_bytes;
  if (cell.kind == Kind::kInterp) {
    Fill<float>(problem.input, size_bytes, Points{cell.distribution, cell.numbers_per_item});
    return;
  }
  const Indices indices{cell.distribution, problem.extents[0], cell.hot};
  WithUnsigned(SizeOf(cell.input),
               [&](auto index) { Fill<decltype(index)>(problem.input, size_bytes, indices); });
}

}  // namespace lutd::bench
