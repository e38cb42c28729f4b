#include <cooperative_groups.h>

#include "kernels/cuda/cuda_block.cuh"
#include "kernels/cuda/entry_points.h"

namespace lutd {

// A block that can read the shared memory of the other blocks in its cluster.
class ClusterBlock : public CudaBlock {
 public:
  static constexpr bool kHasClusters = true;

  static LUTD_DEVICE uint32_t rank() { return Cluster::block_rank(); }
  static LUTD_DEVICE void SyncCluster() { Cluster::sync(); }

  static LUTD_DEVICE const std::byte* InPeer(const std::byte* address, uint32_t rank) {
    return Cluster::map_shared_rank(address, static_cast<int>(rank));
  }

 private:
  using Cluster = cooperative_groups::cluster_group;
};

const void* ClusterKernel() { return reinterpret_cast<const void*>(&ServeKernel<ClusterBlock>); }

}  // namespace lutd
