// The shape of a launch, as the CUDA runtime takes it.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>

namespace lutd::detail {

class LaunchConfig {
 public:
  LaunchConfig(dim3 grid, dim3 block, uint32_t cluster_log2, uint32_t shared_bytes,
               cudaStream_t stream, bool is_cooperative = false) {
    attributes_[0].id = cudaLaunchAttributeCooperative;
    attributes_[0].val.cooperative = is_cooperative ? 1 : 0;
    attributes_[1].id = cudaLaunchAttributeClusterDimension;
    attributes_[1].val.clusterDim = {1U << cluster_log2, 1, 1};
    config_ = {.gridDim = grid,
               .blockDim = block,
               .dynamicSmemBytes = shared_bytes,
               .stream = stream,
               .attrs = attributes_.data(),
               .numAttrs = cluster_log2 == 0 ? 1U : 2U};
  }
  LaunchConfig(const LaunchConfig&) = delete;
  LaunchConfig& operator=(const LaunchConfig&) = delete;

  const cudaLaunchConfig_t* get() const { return &config_; }

  // How many clusters of this shape the device runs at once; 0 if it has no such clusters.
  uint32_t ClustersAtOnce(const void* kernel) const {
    int clusters = 0;
    if (cudaOccupancyMaxActiveClusters(&clusters, kernel, &config_) == cudaSuccess) return clusters;
    cudaGetLastError();  // The error only says that there are none, so clear it.
    return 0;
  }

 private:
  std::array<cudaLaunchAttribute, 2> attributes_{};
  cudaLaunchConfig_t config_{};
};

}  // namespace lutd::detail
