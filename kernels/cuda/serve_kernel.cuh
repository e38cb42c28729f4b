// The resident kernel.
#pragma once

#include <cstddef>

#include "kernels/serve_loop.h"

namespace lutd {

template <class Block>
__global__ void __launch_bounds__(Block::kThreads, 1)
    ServeKernel(const __grid_constant__ KernelArgs args) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  extern __shared__ __align__(alignof(BlockState)) std::byte shared_memory[];
  ServeLoop(Block{}, args, shared_memory).Run();
}

}  // namespace lutd
