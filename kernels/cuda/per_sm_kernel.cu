#include "kernels/cuda/cuda_block.cuh"
#include "kernels/cuda/entry_points.h"

namespace lutd {

const void* PerSmKernel() { return reinterpret_cast<const void*>(&ServeKernel<CudaBlock>); }

}  // namespace lutd
