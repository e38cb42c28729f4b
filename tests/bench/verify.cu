// One thread checks one element of the output, in the plainest way.
#include <cuda_fp16.h>

#include <algorithm>
#include <array>

#include "common/sizes.h"
#include "tests/bench/gpu.h"
#include "tests/bench/problem.h"

namespace lutd::bench {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

__device__ uint32_t first_wrong_item;

template <class T>
__device__ T At(const std::byte* array, uint64_t position) {
  return reinterpret_cast<const T*>(array)[position];
}

template <class Index, class Word>
struct GatherCheck {
  using Element = Word;

  __device__ bool operator()(const Problem& problem, uint32_t item, uint32_t column,
                             Word found) const {
    const uint64_t row{At<Index>(problem.input, item)};
    return found == At<Word>(problem.table, row * (problem.output_bytes / sizeof(Word)) + column);
  }
};

template <class Real>
struct PoolCheck {
  using Element = Real;

  __device__ bool operator()(const Problem& problem, uint32_t item, uint32_t column,
                             Real found) const {
    const uint32_t length = problem.input_bytes / sizeof(uint32_t);
    const uint32_t columns = problem.output_bytes / sizeof(Real);
    double sum = 0;
    for (uint32_t i = 0; i < length; ++i) {
      const uint64_t row = At<uint32_t>(problem.input, uint64_t{item} * length + i);
      sum += static_cast<float>(At<Real>(problem.table, row * columns + column));
    }
    return fabs(static_cast<float>(found) - sum) <= sum * tolerance;
  }

  double tolerance;
};

struct InterpCheck {
  using Element = float;

  // What a corner of the point's cell counts for. Bit n of `corner` says "far along axis n".
  __device__ double Weight(uint32_t corner, const std::array<double, 3>& fractions) const {
    double product = 1;
    double least_far = 1;
    double greatest_near = 0;
    for (uint32_t axis = 0; axis < axes; ++axis) {
      if ((corner >> axis & 1) != 0) {
        product *= fractions[axis];
        least_far = fmin(least_far, fractions[axis]);
      } else {
        product *= 1 - fractions[axis];
        greatest_near = fmax(greatest_near, fractions[axis]);
      }
    }
    // A corner is in the point's tetrahedron if it is far along the axes of the largest fractions.
    return method == InterpMethod::kLinear ? product : fmax(least_far - greatest_near, 0.0);
  }

  __device__ bool operator()(const Problem& problem, uint32_t item, uint32_t column,
                             float found) const {
    std::array<uint32_t, 3> near{};
    std::array<double, 3> fractions{};
    double tolerance = 1e-6;
    for (uint32_t axis = 0; axis < axes; ++axis) {
      const uint32_t steps = problem.extents[axis] - 1;
      const double at = double{At<float>(problem.input, uint64_t{item} * axes + axis)} * steps;
      near[axis] = std::min(static_cast<uint32_t>(at), steps - 1);
      fractions[axis] = at - near[axis];
      tolerance += steps * 0x1p-23;  // In float32, `at` is only this exact.
    }
    double sum = 0;
    for (uint32_t corner = 0; corner < 1U << axes; ++corner) {
      uint64_t entry = 0;
      for (uint32_t axis = 0; axis < axes; ++axis) {
        entry = entry * problem.extents[axis] + near[axis] + (corner >> axis & 1);
      }
      sum += Weight(corner, fractions) *
             At<float>(problem.table, entry * (problem.output_bytes / sizeof(float)) + column);
    }
    return fabs(found - sum) <= tolerance;
  }

  uint32_t axes;
  InterpMethod method;
};

template <class IsRight>
__global__ void CheckKernel(Problem problem, uint32_t columns, IsRight is_right) {
  const uint32_t position = blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t item = position / columns;
  if (item >= problem.items) return;
  const auto found = At<typename IsRight::Element>(problem.output, position);
  if (!is_right(problem, item, position % columns, found)) atomicMin(&first_wrong_item, item);
}

template <class IsRight>
std::optional<uint32_t> CheckAll(const Problem& problem, IsRight is_right) {
  constexpr uint32_t kThreads = 512;
  const uint32_t columns = problem.output_bytes / sizeof(typename IsRight::Element);
  uint32_t item = kNone;
  detail::ThrowIfError(cudaMemcpyToSymbol(first_wrong_item, &item, sizeof(item)));
  CheckKernel<<<CeilDiv(problem.items * columns, kThreads), kThreads>>>(problem, columns, is_right);
  Finish();
  detail::ThrowIfError(cudaMemcpyFromSymbol(&item, first_wrong_item, sizeof(item)));
  return item == kNone ? std::nullopt : std::optional(item);
}

}  // namespace

std::optional<uint32_t> FirstWrongItem(const Cell& cell, const Problem& problem) {
  if (cell.kind == Kind::kInterp) {
    return CheckAll(problem, InterpCheck{cell.numbers_per_item, cell.method});
  }
  if (cell.kind == Kind::kPool) {
    return cell.table.dtype == DType::kFloat16 ? CheckAll(problem, PoolCheck<__half>{1e-3})
                                               : CheckAll(problem, PoolCheck<float>{1e-5});
  }
  return WithUnsigned(problem.input_bytes, [&](auto index) {
    using Index = decltype(index);
    return WithUnsigned(problem.output_bytes, [&](auto word) {
      return CheckAll(problem, GatherCheck<Index, decltype(word)>{});
    });
  });
}

}  // namespace lutd::bench
