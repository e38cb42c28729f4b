#include <cuda_fp16.h>

#include <array>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "tests/bench/baseline_parts.cuh"

namespace lutd::bench {
namespace {

using FourIndices = std::array<uint32_t, 4>;

// Rows of one float. A unit is four indices, so they are read coalesced, and the lanes of a bag
// then add up their sums.
template <uint32_t kLength, uint32_t kUnroll, class Reader>
__global__ void __launch_bounds__(Reader::kMaxThreads, 1) PoolScalars(const Launch launch) {
  constexpr uint32_t kLanes = kLength / 4;
  const Reader table(launch);
  launch.ForEachTile<kUnroll>([&](uint32_t first) {
    std::array<FourIndices, kUnroll> indices;
    std::array<float, kUnroll> sums{};
    for (uint32_t u = 0; u < kUnroll; ++u) {
      indices[u] = launch.Read<FourIndices>(first + u * blockDim.x);
    }
    for (uint32_t u = 0; u < kUnroll; ++u) {
      for (const uint32_t index : indices[u]) sums[u] += table.template Get<float>(index);
    }
#pragma unroll
    for (uint32_t u = 0; u < kUnroll; ++u) {
      for (uint32_t lane = 1; lane < kLanes; lane *= 2) {
        sums[u] += __shfl_xor_sync(~0U, sums[u], lane);
      }
      if (first % kLanes == 0) launch.Write((first + u * blockDim.x) / kLanes, sums[u]);
    }
  });
}

// Rows of `kVectors` vectors. A unit is `kShare` vectors of one bag's sum: the more, the fewer
// lanes read each index.
template <class Real, uint32_t kVectors, uint32_t kLength, uint32_t kShare, class Reader>
__global__ void __launch_bounds__(Reader::kMaxThreads, 1) PoolVectors(const Launch launch) {
  constexpr uint32_t kColumns = sizeof(uint4) / sizeof(Real);
  constexpr uint32_t kLanes = kVectors / kShare;
  constexpr uint32_t kUnroll = 4 / kShare;
  using Vector = std::array<Real, kColumns>;
  const Reader table(launch);
  launch.ForEachTile<1>([&](uint32_t unit) {
    const uint32_t bag = unit / kLanes;
    // Neighbouring bags start in different parts of a row, and so in different banks.
    const auto place = [&](uint32_t v) { return (unit + v * kLanes) % kVectors; };
    std::array<std::array<float, kColumns>, kShare> sums{};
#pragma unroll kUnroll
    for (uint32_t i = 0; i < kLength / 4; ++i) {
      const auto indices = launch.Read<FourIndices>(bag * (kLength / 4) + i);
#pragma unroll
      for (const uint32_t index : indices) {
        for (uint32_t v = 0; v < kShare; ++v) {
          const auto vector = table.template Get<Vector>(index * kVectors + place(v));
          for (uint32_t c = 0; c < kColumns; ++c) sums[v][c] += static_cast<float>(vector[c]);
        }
      }
    }
    for (uint32_t v = 0; v < kShare; ++v) {
      Vector result;
      for (uint32_t c = 0; c < kColumns; ++c) result[c] = sums[v][c];
      launch.Write(bag * kVectors + place(v), result);
    }
  });
}

template <uint32_t kLength>
std::vector<Baseline> ScalarBaselines(const Problem& problem) {
  constexpr double kUnits = kLength / 4.0;
  Baseline ldg{kLdg};
  AddCached({PoolScalars<kLength, 1, LdgReader>, 1, kUnits}, ldg);
  AddCached({PoolScalars<kLength, 4, LdgReader>, 4, kUnits}, ldg);
  Baseline block_copy{kBlockCopy};
  AddBlockCopy({PoolScalars<kLength, 4, BlockCopyReader>, 4, kUnits}, problem.table_bytes,
               block_copy);
  AddBlockCopy({PoolScalars<kLength, 8, BlockCopyReader>, 8, kUnits}, problem.table_bytes,
               block_copy);
  return {ldg, block_copy};
}

template <class Real, uint32_t kColumns, uint32_t kLength>
std::vector<Baseline> VectorBaselines(const Problem& problem) {
  constexpr uint32_t kVectors = kColumns * sizeof(Real) / sizeof(uint4);
  Baseline ldg{kLdg};
  Baseline block_copy{kBlockCopy};
  const auto add = [&]<uint32_t kShare>(std::integral_constant<uint32_t, kShare>) {
    constexpr uint32_t kLanes = kVectors / kShare;
    const std::string shape = std::to_string(kLanes) + " lanes a bag";
    AddCached({PoolVectors<Real, kVectors, kLength, kShare, LdgReader>, 1, kLanes, shape}, ldg);
    AddBlockCopy({PoolVectors<Real, kVectors, kLength, kShare, BlockCopyReader>, 1, kLanes, shape},
                 problem.table_bytes, block_copy);
  };
  add(std::integral_constant<uint32_t, 1>{});
  add(std::integral_constant<uint32_t, 2>{});
  return {ldg, block_copy};
}

}  // namespace

std::vector<Baseline> PoolBaselines(const Cell& cell, const Problem& problem) {
  const auto is = [&](DType dtype, uint64_t columns, uint32_t length) {
    return cell.table.dtype == dtype && cell.table.shape[1] == columns &&
           cell.numbers_per_item == length;
  };
  if (is(DType::kFloat32, 1, 16)) return ScalarBaselines<16>(problem);
  if (is(DType::kFloat32, 16, 16)) return VectorBaselines<float, 16, 16>(problem);
  if (is(DType::kFloat32, 64, 32)) return VectorBaselines<float, 64, 32>(problem);
  if (is(DType::kFloat16, 64, 32)) return VectorBaselines<__half, 64, 32>(problem);
  throw std::logic_error("no kernel is specialised for this pool");
}

}  // namespace lutd::bench
