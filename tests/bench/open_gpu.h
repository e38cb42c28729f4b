// lutd's back end, for the benchmarks.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "kernels/backend/cuda/cuda_backend.h"

namespace lutd::bench {

// Throws, and says why, if lutd can use no GPU.
inline std::unique_ptr<backend::Backend> OpenGpu(const backend::CudaOptions& options) {
  std::string why_not;
  std::unique_ptr<backend::Backend> backend = backend::MakeCudaBackend(options, why_not);
  if (!backend) throw std::runtime_error("the benchmark needs a GPU: " + why_not);
  return backend;
}

}  // namespace lutd::bench
