// The persistent kernel that runs a user's body.
#pragma once

#include <cstddef>
#include <utility>

#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/device_table_ref.cuh"

namespace lutd::detail {

// A grid-stride loop. Claiming items from a counter would balance the blocks better, but its
// barriers cost more than that gains.
template <Locality kLocality, class Body, class... Rows>
__global__ void ForEachKernel(size_t items, Body body, DeviceTableRef<Rows>... tables) {
  RefAccess::Load<kLocality>(tables...);
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < items; i += gridDim.x * blockDim.x) {
    body(i, std::as_const(tables)...);
  }
  // A block's shared memory must outlast its peer's reads.
  if constexpr (kLocality == Locality::kCluster) UserBlock<true>::SyncCluster();
}

template <class Body, class... Rows>
auto ForEachKernelFor(Locality locality) {
  if (locality == Locality::kSm) return ForEachKernel<Locality::kSm, Body, Rows...>;
  if (locality == Locality::kDirect) return ForEachKernel<Locality::kDirect, Body, Rows...>;
  if (locality == Locality::kSplit) return ForEachKernel<Locality::kSplit, Body, Rows...>;
  return ForEachKernel<Locality::kCluster, Body, Rows...>;
}

}  // namespace lutd::detail
