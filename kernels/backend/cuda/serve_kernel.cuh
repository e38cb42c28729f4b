// The resident kernel.
#pragma once

#include "kernels/backend/cuda/cuda_backend.h"
#include "kernels/resident/serve_loop.h"
#include "lutd/detail/arch/user_block.cuh"

namespace lutd::backend {

template <class Block>
__global__ void __launch_bounds__(Block::kThreads, 1)
    ServeKernel(const __grid_constant__ resident::KernelArgs args) {
  resident::ServeLoop(Block{}, args, detail::DynamicSharedMemory()).Run();
}

}  // namespace lutd::backend
