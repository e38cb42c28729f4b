// A thread block in a cluster, on sm_90 and later.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/cuda_block.cuh"
#include "lutd/detail/arch/ptx.cuh"

namespace lutd::detail {

// A block that can read and write the shared memory of the other blocks in its cluster.
class ClusterBlock : public CudaBlock {
 public:
  static constexpr bool kHasClusters = true;

  LUTD_DEVICE uint32_t rank() const { return rank_; }
  static LUTD_DEVICE void SyncCluster() { ptx::SyncCluster(); }

  static LUTD_DEVICE const std::byte* InPeer(const std::byte* address, uint32_t rank) {
    return ptx::ClusterWindow() + ptx::PeerAddress(address, rank);
  }

  static LUTD_DEVICE uint32_t SumOfLanes(uint32_t value) { return ptx::SumOfLanes(value); }
  LUTD_DEVICE uint32_t SumOfEarlierLanes(uint32_t value) const {
    uint32_t sum = value;
    LUTD_UNROLL
    for (uint32_t distance = 1; distance < kLanes; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(UINT32_MAX, sum, distance);
      if (lane() >= distance) sum += earlier;
    }
    return sum - value;
  }
  // Atomic among the lanes. Returns the old value.
  static LUTD_DEVICE uint32_t Increment(uint32_t& counter) { return atomicAdd_block(&counter, 1); }

  static LUTD_DEVICE void InitBarrier(uint64_t& barrier) { ptx::InitBarrier(barrier); }

  // To the same place in the block that is `hop` away, where `barrier` counts its bytes.
  template <class T>
  LUTD_DEVICE void Send(uint32_t hop, std::byte* to, T value, uint64_t& barrier) const {
    ptx::StoreAsync(ptx::PeerAddress(to, rank() ^ hop), stdx::bit_cast<BitsOf<T>>(value),
                    ptx::PeerAddress(&barrier, rank() ^ hop));
  }

  // The whole warp waits for what its peers send in this round.
  LUTD_DEVICE void AwaitBytes(uint64_t& barrier, uint32_t size_bytes, uint32_t round) const {
    if (lane() == 0) ptx::AnnounceBytes(barrier, size_bytes);
    ptx::AwaitPhase(barrier, round % 2);
  }

 private:
  // The shuffle keeps it in a register. Otherwise it is read again, slowly, at each use.
  uint32_t rank_ = FromLane(ptx::BlockRank(), 0);
};

}  // namespace lutd::detail
