// The instructions that CUDA C++ has no name for, or none on every architecture.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lutd::detail::ptx {

// threadIdx.x, in a way that the compiler cannot move.
__device__ __forceinline__ uint32_t ThreadIndex() {
  uint32_t index = 0;  // NOLINT(misc-const-correctness): the asm writes it.
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

// The low bits of the time in nanoseconds. Unlike clock(), it is the same on every SM.
__device__ __forceinline__ uint32_t GlobalTime() {
  uint32_t time = 0;  // NOLINT(misc-const-correctness): as above.
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(time));
  return time;
}

__device__ __forceinline__ void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

__device__ __forceinline__ uint32_t SharedAddress(const void* local) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(local));
}

// The same value, about which the compiler then knows nothing.
__device__ __forceinline__ uint32_t Opaque(uint32_t value) {
  asm("" : "+r"(value));
  return value;
}

__device__ __forceinline__ const std::byte* Opaque(const std::byte* address) {
  asm("" : "+l"(address));
  return address;
}

// The upper half of `high` and `low` together, shifted left. Unlike CUDA's __funnelshift_l, the
// compiler may move it, and drop it.
__device__ __forceinline__ uint32_t FunnelShift(uint32_t high, uint32_t low, uint32_t shift) {
  asm("shf.l.wrap.b32 %0, %1, %0, %2;" : "+r"(high) : "r"(low), "r"(shift));
  return high;
}

// The rest need sm_90.

__device__ __forceinline__ uint32_t BlockRank() {
  uint32_t rank = 0;  // NOLINT(misc-const-correctness): as above.
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

__device__ __forceinline__ uint32_t SumOfLanes(uint32_t value) {
  asm volatile("redux.sync.add.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

// Every thread of the cluster waits for all, and then sees what they wrote.
__device__ __forceinline__ void SyncCluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Of the same place in the shared memory of the cluster's block `rank`.
__device__ __forceinline__ uint32_t PeerAddress(const void* local, uint32_t rank) {
  uint32_t address = SharedAddress(local);  // NOLINT(misc-const-correctness): as above.
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Where the cluster's shared memory starts among generic addresses. Adding a peer address to this
// takes fewer instructions than converting each one.
__device__ __forceinline__ const std::byte* ClusterWindow() {
  const std::byte* start = nullptr;
  asm("cvta.shared::cluster.u64 %0, %1;" : "=l"(start) : "l"(uint64_t{0}));
  return start;
}

// A phase of the barrier ends once one thread has announced some bytes, and that many have come.
__device__ __forceinline__ void InitBarrier(uint64_t& barrier) {
  asm volatile(
      "mbarrier.init.shared.b64 [%0], 1;"
      "fence.mbarrier_init.release.cluster;" ::"r"(SharedAddress(&barrier))
      : "memory");
}

__device__ __forceinline__ void AnnounceBytes(uint64_t& barrier, uint32_t size_bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SharedAddress(&barrier)),
               "r"(size_bytes)
               : "memory");
}

// The bytes that a phase counts are in this SM's shared memory, which has no cache. So the wait has
// the block's scope, and not the cluster's, which would empty L1.
__device__ __forceinline__ void AwaitPhase(uint64_t& barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred done;"
      "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
      "@!done bra again; }" ::"r"(SharedAddress(&barrier)),
      "r"(parity)
      : "memory");
}

// Stores to a peer's shared memory, and counts the bytes on the peer's barrier. Needs no fence.
#define LUTD_STORE_ASYNC "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"

__device__ __forceinline__ void StoreAsync(uint32_t to, uint32_t bits, uint32_t barrier) {
  asm volatile(LUTD_STORE_ASYNC ".b32 [%0], %2, [%1];" ::"r"(to), "r"(barrier), "r"(bits)
               : "memory");
}

__device__ __forceinline__ void StoreAsync(uint32_t to, uint2 bits, uint32_t barrier) {
  asm volatile(LUTD_STORE_ASYNC ".v2.b32 [%0], {%2, %3}, [%1];" ::"r"(to), "r"(barrier),
               "r"(bits.x), "r"(bits.y)
               : "memory");
}

__device__ __forceinline__ void StoreAsync(uint32_t to, uint4 bits, uint32_t barrier) {
  asm volatile(LUTD_STORE_ASYNC ".v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to), "r"(barrier),
               "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
               : "memory");
}

#undef LUTD_STORE_ASYNC

}  // namespace lutd::detail::ptx
