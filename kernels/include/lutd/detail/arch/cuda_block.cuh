// A thread block on a GPU, by itself or in a cluster.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/ptx.cuh"

namespace lutd::detail {

// What every GPU since Turing can do.
class CudaBlock {
 public:
  static constexpr uint32_t kThreads = kThreadsPerBlock;
  static constexpr uint32_t kLanes = 32;
  static constexpr bool kHasClusters = false;

  static LUTD_DEVICE uint32_t index() { return blockIdx.x; }
  static LUTD_DEVICE uint32_t threads() { return kThreads; }
  static LUTD_DEVICE uint32_t rank() { return 0; }
  // The remainder only tells the compiler the range, so that it drops loops that run once.
  LUTD_DEVICE uint32_t thread() const { return thread_ % kThreads; }
  LUTD_DEVICE uint32_t lane() const { return thread_ % kLanes; }
  LUTD_DEVICE uint32_t warp() const { return thread() / kLanes; }

  static LUTD_DEVICE bool AnyLane(bool value) { return __any_sync(UINT32_MAX, value ? 1 : 0) != 0; }
  template <class T>
  static LUTD_DEVICE T FromLane(T value, uint32_t lane) {
    return __shfl_sync(UINT32_MAX, value, static_cast<int>(lane));
  }
  // The same among each `lanes` neighbours, a power of two. `lane` counts from their first, and
  // wraps.
  template <class T>
  static LUTD_DEVICE T FromTeam(T value, uint32_t lane, uint32_t lanes) {
    return __shfl_sync(UINT32_MAX, value, static_cast<int>(lane), static_cast<int>(lanes));
  }
  static LUTD_DEVICE void SyncWarp() { __syncwarp(); }
  static LUTD_DEVICE void Sync() { __syncthreads(); }
  static LUTD_DEVICE void SyncCluster() { __syncthreads(); }

  // Blocks spin and so does the host, so there is nobody to wake.
  static LUTD_DEVICE void Idle() {}
  static LUTD_DEVICE void WakeBlock(uint32_t /*index*/) {}
  static LUTD_DEVICE void WakeHost(uint32_t /*ticket*/) {}

  static LUTD_DEVICE uint32_t Now() { return ptx::GlobalTime(); }  // In nanoseconds. It wraps.

  // For a store that tells the host only that the block's earlier loads are done. On a GPU they
  // are, once their values have been used, so it needs no fence.
  static constexpr auto kAfterLoads = stdx::memory_order_relaxed;

  // Reads the thread's number anew. Otherwise the compiler works out, before the serve loop, all
  // that any operation derives from it, and keeps that in registers for the kernel's life.
  LUTD_DEVICE void RereadThreadIndex() { thread_ = ptx::ThreadIndex(); }

 protected:
  uint32_t thread_ = threadIdx.x;
};

// One of another size, for a kernel that ends.
template <uint32_t kSize>
struct BlockOf : CudaBlock {
  static constexpr uint32_t kThreads = kSize;

  static LUTD_DEVICE uint32_t threads() { return kThreads; }
  LUTD_DEVICE uint32_t thread() const { return thread_ % kThreads; }
  LUTD_DEVICE uint32_t warp() const { return thread() / kLanes; }
};

// On sm_90 and later: a block that can read and write the shared memory of its cluster's others.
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
