#include "kernels/backend/cuda/serve_kernel.cuh"
#include "lutd/detail/arch/cuda_block.cuh"

namespace lutd::backend {

const void* PerSmKernel() { return reinterpret_cast<const void*>(&ServeKernel<detail::CudaBlock>); }

}  // namespace lutd::backend
