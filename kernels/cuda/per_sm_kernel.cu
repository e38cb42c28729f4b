#include "kernels/cuda/entry_points.h"
#include "kernels/cuda/serve_kernel.cuh"
#include "lutd/detail/cuda_block.cuh"

namespace lutd {

const void* PerSmKernel() { return reinterpret_cast<const void*>(&ServeKernel<CudaBlock>); }

}  // namespace lutd
