// The persistent kernel that runs a user's body.
#pragma once

#include <cstddef>
#include <utility>

#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/device_table_ref.cuh"

namespace lutd::detail {

// Blocks stride. Claiming items from a counter costs them more in barriers than it evens out.
template <Reach kReach, class Body, class... Rows>
__global__ void ForEachKernel(size_t items, Body body, DeviceTableRef<Rows>... tables) {
  RefAccess::Load<kReach>(tables...);
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < items; i += gridDim.x * blockDim.x) {
    body(i, std::as_const(tables)...);
  }
  // A block's shared memory must outlast its peer's reads.
  if constexpr (kReach == Reach::kCluster) UserBlock<true>::SyncCluster();
}

template <class Body, class... Rows>
auto ForEachKernelFor(Reach reach) {
  if (reach == Reach::kSm) return ForEachKernel<Reach::kSm, Body, Rows...>;
  if (reach == Reach::kDirect) return ForEachKernel<Reach::kDirect, Body, Rows...>;
  if (reach == Reach::kSplit) return ForEachKernel<Reach::kSplit, Body, Rows...>;
  return ForEachKernel<Reach::kCluster, Body, Rows...>;
}

}  // namespace lutd::detail
