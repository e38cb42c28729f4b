#include "kernels/backend/cuda/serve_kernel.cuh"
#include "lutd/detail/arch/cuda_block.cuh"

namespace lutd::backend {

const void* ClusterKernel() {
  return reinterpret_cast<const void*>(&ServeKernel<detail::ClusterBlock>);
}

}  // namespace lutd::backend
