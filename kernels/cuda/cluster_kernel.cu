#include "kernels/cuda/entry_points.h"
#include "kernels/cuda/serve_kernel.cuh"
#include "lutd/detail/cluster_block.cuh"

namespace lutd {

const void* ClusterKernel() { return reinterpret_cast<const void*>(&ServeKernel<ClusterBlock>); }

}  // namespace lutd
