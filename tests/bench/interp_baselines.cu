#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "tests/bench/baseline_parts.cuh"

namespace lutd::bench {
namespace {

// A grid over [0, 1] with `kChannels` floats in an entry, and entries `kPitch` floats apart.
template <uint32_t kAxesOfGrid, uint32_t kChannelsOfGrid, InterpMethod kMethod,
          uint32_t kPitch = kChannelsOfGrid>
struct Interp {
  static constexpr uint32_t kAxes = kAxesOfGrid;
  static constexpr uint32_t kChannels = kChannelsOfGrid;
  static constexpr bool kIsPadded = kPitch != kChannels;
  using Point = std::array<float, kAxes>;
  using Entry = std::array<float, kChannels>;

  template <class Reader>
  __device__ static void Add(const Reader& table, uint32_t entry, float weight, Entry& sum) {
    if constexpr (kIsPadded) {
      const auto values = table.template Get<std::array<float, kPitch>>(entry);
      for (uint32_t c = 0; c < kChannels; ++c) sum[c] += weight * values[c];
    } else {
      for (uint32_t c = 0; c < kChannels; ++c) {
        sum[c] += weight * table.template Get<float>(entry * kPitch + c);
      }
    }
  }

  template <class Reader>
  __device__ static Entry At(const Launch& launch, const Reader& table, const Point& point) {
    Point fractions;
    std::array<uint32_t, kAxes> strides;
    uint32_t entry = 0;
    uint32_t stride = 1;
#pragma unroll
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      const auto steps = static_cast<float>(launch.extents[axis] - 1);
      const float at = __saturatef(point[axis]) * steps;
      const float near = fminf(floorf(at), steps - 1);
      fractions[axis] = at - near;
      strides[axis] = stride;
      entry += static_cast<uint32_t>(near) * stride;
      stride *= launch.extents[axis];
    }
    if constexpr (kMethod == InterpMethod::kLinear) {
      return Linear(table, entry, strides, fractions);
    } else {
      return Tetrahedral(table, entry, strides, fractions);
    }
  }

  template <class Reader>
  __device__ static Entry Linear(const Reader& table, uint32_t near,
                                 const std::array<uint32_t, kAxes>& strides,
                                 const Point& fractions) {
    Entry sum{};
#pragma unroll
    for (uint32_t corner = 0; corner < 1U << kAxes; ++corner) {
      uint32_t entry = near;
      float weight = 1;
      for (uint32_t axis = 0; axis < kAxes; ++axis) {
        const bool far = (corner >> (kAxes - 1 - axis) & 1) != 0;
        entry += far ? strides[axis] : 0;
        weight *= far ? fractions[axis] : 1 - fractions[axis];
      }
      Add(table, entry, weight, sum);
    }
    return sum;
  }

  // Walks from the near corner to the far one, along the axes in order of falling fraction.
  template <class Reader>
  __device__ static Entry Tetrahedral(const Reader& table, uint32_t near,
                                      std::array<uint32_t, kAxes> strides, Point fractions) {
    const auto order = [&](uint32_t a, uint32_t b) {
      if (fractions[a] >= fractions[b]) return;
      std::swap(fractions[a], fractions[b]);
      std::swap(strides[a], strides[b]);
    };
    order(0, 1);
    order(1, 2);
    order(0, 1);
    Entry sum{};
    Add(table, near, 1 - fractions[0], sum);
    Add(table, near + strides[0], fractions[0] - fractions[1], sum);
    Add(table, near + strides[0] + strides[1], fractions[1] - fractions[2], sum);
    Add(table, near + strides[0] + strides[1] + strides[2], fractions[2], sum);
    return sum;
  }
};

// A unit is `kPoints` neighbouring points, which move in words of as many floats.
template <class Grid, uint32_t kPoints, uint32_t kUnroll, class Reader>
__global__ void __launch_bounds__(Reader::kMaxThreads, 1) InterpKernel(const Launch launch) {
  using Floats = std::array<float, kPoints>;
  const Reader table(launch);
  launch.ForEachTile<kUnroll>([&](uint32_t first) {
    std::array<std::array<Floats, Grid::kAxes>, kUnroll> input;
    for (uint32_t u = 0; u < kUnroll; ++u) {
      for (uint32_t i = 0; i < Grid::kAxes; ++i) {
        input[u][i] = launch.Read<Floats>((first + u * blockDim.x) * Grid::kAxes + i);
      }
    }
#pragma unroll
    for (uint32_t u = 0; u < kUnroll; ++u) {
      const auto points = BitCast<std::array<typename Grid::Point, kPoints>>(input[u]);
      std::array<typename Grid::Entry, kPoints> entries;
#pragma unroll
      for (uint32_t i = 0; i < kPoints; ++i) entries[i] = Grid::At(launch, table, points[i]);
      const auto output = BitCast<std::array<Floats, Grid::kChannels>>(entries);
      for (uint32_t i = 0; i < Grid::kChannels; ++i) {
        launch.Write((first + u * blockDim.x) * Grid::kChannels + i, output[i]);
      }
    }
  });
}

template <class Grid, uint32_t kPoints, uint32_t kUnroll, class Reader>
Kernel KernelOf() {
  return {InterpKernel<Grid, kPoints, kUnroll, Reader>, kUnroll, 1.0 / kPoints,
          "unroll " + std::to_string(kUnroll) + " of " + std::to_string(kPoints) + "-point words"};
}

template <class Grid>
std::vector<Baseline> BaselinesOf(uint32_t table_bytes) {
  constexpr uint32_t kVectorUnroll = Grid::kAxes == 1 ? 4 : 1;
  Baseline ldg{kLdg};
  AddCached(KernelOf<Grid, 4, 1, LdgReader>(), ldg);
  AddCached(KernelOf<Grid, 1, 2, LdgReader>(), ldg);
  if constexpr (Grid::kAxes == 1) AddCached(KernelOf<Grid, 4, 2, LdgReader>(), ldg);
  Baseline block_copy{kBlockCopy};
  AddBlockCopy(KernelOf<Grid, 4, kVectorUnroll, BlockCopyReader>(), table_bytes, block_copy);
  AddBlockCopy(KernelOf<Grid, 1, 8, BlockCopyReader>(), table_bytes, block_copy);
  return {ldg, block_copy};
}

// Also tries a copy of the cube with entries padded to 16 bytes: a third larger, but a corner
// takes one load and not three.
template <InterpMethod kMethod>
std::vector<Baseline> CubeBaselines(const Problem& problem) {
  const uint32_t entries = problem.table_bytes / sizeof(float3);
  const uint32_t padded_bytes = entries * sizeof(float4);
  const std::shared_ptr<std::byte> cube = detail::AllocateBuffer(padded_bytes);
  detail::ThrowIfError(cudaMemcpy2D(cube.get(), sizeof(float4), problem.table, sizeof(float3),
                                    sizeof(float3), entries, cudaMemcpyDeviceToDevice));

  std::vector<Baseline> baselines = BaselinesOf<Interp<3, 3, kMethod>>(problem.table_bytes);
  const std::vector<Baseline> padded = BaselinesOf<Interp<3, 3, kMethod, 4>>(padded_bytes);
  for (size_t i = 0; i < baselines.size(); ++i) {
    for (const Configuration& inner : padded[i].configurations) {
      baselines[i].configurations.push_back(
          {inner.description + ", padded entries", [=](Problem slice, cudaStream_t stream) {
             slice.table = cube.get();
             slice.table_bytes = padded_bytes;
             inner.launch(slice, stream);
           }});
    }
  }
  return baselines;
}

}  // namespace

std::vector<Baseline> InterpBaselines(const Cell& cell, const Problem& problem) {
  constexpr InterpMethod kLinear = InterpMethod::kLinear;
  constexpr InterpMethod kTetrahedral = InterpMethod::kTetrahedral;
  const auto is = [&](uint32_t axes, uint32_t channels, InterpMethod method) {
    return cell.numbers_per_item == axes && cell.output_bytes() == channels * sizeof(float) &&
           cell.method == method;
  };
  if (is(1, 1, kLinear)) return BaselinesOf<Interp<1, 1, kLinear>>(problem.table_bytes);
  if (is(2, 1, kLinear)) return BaselinesOf<Interp<2, 1, kLinear>>(problem.table_bytes);
  if (is(3, 3, kLinear)) return CubeBaselines<kLinear>(problem);
  if (is(3, 3, kTetrahedral)) return CubeBaselines<kTetrahedral>(problem);
  throw std::logic_error("no kernel is specialised for this interp");
}

}  // namespace lutd::bench
