#include <cuda_fp16.h>

#include <array>
#include <stdexcept>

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
      for (int lane = 1; lane < kLanes; lane *= 2) sums[u] += __shfl_xor_sync(~0U, sums[u], lane);
      if (first % kLanes == 0) launch.Write((first + u * blockDim.x) / kLanes, sums[u]);
    }
  });
}

// Rows of `kVectors` vectors. A unit is one vector of one bag's sum.
template <class Real, uint32_t kVectors, uint32_t kLength, class Reader>
__global__ void __launch_bounds__(Reader::kMaxThreads, 1) PoolVectors(const Launch launch) {
  constexpr uint32_t kColumns = sizeof(uint4) / sizeof(Real);
  using Vector = std::array<Real, kColumns>;
  const Reader table(launch);
  launch.ForEachTile<1>([&](uint32_t unit) {
    std::array<float, kColumns> sums{};
#pragma unroll 4
    for (uint32_t i = 0; i < kLength / 4; ++i) {
      const auto indices = launch.Read<FourIndices>(unit / kVectors * (kLength / 4) + i);
#pragma unroll
      for (const uint32_t index : indices) {
        const auto vector = table.template Get<Vector>(index * kVectors + unit % kVectors);
        for (uint32_t c = 0; c < kColumns; ++c) sums[c] += static_cast<float>(vector[c]);
      }
    }
    Vector result;
    for (uint32_t c = 0; c < kColumns; ++c) result[c] = sums[c];
    launch.Write(unit, result);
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
  AddCached({PoolVectors<Real, kVectors, kLength, LdgReader>, 1, kVectors}, ldg);
  Baseline block_copy{kBlockCopy};
  AddBlockCopy({PoolVectors<Real, kVectors, kLength, BlockCopyReader>, 1, kVectors},
               problem.table_bytes, block_copy);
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
