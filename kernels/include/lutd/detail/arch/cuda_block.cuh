// A thread block on a GPU.
#pragma once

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
  // The remainder changes nothing, but tells the compiler the range, so it drops loops that run
  // once.
  LUTD_DEVICE uint32_t thread() const { return thread_ % kThreads; }
  LUTD_DEVICE uint32_t lane() const { return thread_ % kLanes; }
  LUTD_DEVICE uint32_t warp() const { return thread() / kLanes; }

  static LUTD_DEVICE bool AnyLane(bool value) { return __any_sync(UINT32_MAX, value ? 1 : 0) != 0; }
  template <class T>
  static LUTD_DEVICE T FromLane(T value, uint32_t lane) {
    return __shfl_sync(UINT32_MAX, value, static_cast<int>(lane));
  }
  static LUTD_DEVICE void SyncWarp() { __syncwarp(); }
  static LUTD_DEVICE void Sync() { __syncthreads(); }
  static LUTD_DEVICE void SyncCluster() { __syncthreads(); }

  // Blocks spin and so does the host, so there is nobody to wake.
  static LUTD_DEVICE void Idle() {}
  static LUTD_DEVICE void WakeBlock(uint32_t /*index*/) {}
  static LUTD_DEVICE void WakeHost(uint32_t /*ticket*/) {}

  // Reads the thread's number anew. Otherwise the compiler works out, before the serve loop, all
  // that any operation derives from it, and keeps that in registers for the kernel's life.
  LUTD_DEVICE void RereadThreadIndex() { thread_ = ptx::ThreadIndex(); }

 private:
  uint32_t thread_ = threadIdx.x;
};

}  // namespace lutd::detail
