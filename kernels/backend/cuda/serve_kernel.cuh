// The resident kernel.
#pragma once

#include <cstddef>

#include "kernels/resident/serve_loop.h"

namespace lutd::backend {

template <class Block>
__global__ void __launch_bounds__(Block::kThreads, 1)
    ServeKernel(const __grid_constant__ resident::KernelArgs args) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  extern __shared__ __align__(alignof(resident::BlockState)) std::byte shared_memory[];
  resident::ServeLoop(Block{}, args, shared_memory).Run();
}

}  // namespace lutd::backend
