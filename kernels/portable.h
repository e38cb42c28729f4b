// What lets nvcc build the serve loop for a GPU and the host compiler build it for CPU threads.
//
// Shared code also takes a `Block`, which says how a thread block's threads work together. There
// are two: CudaBlock, and HostBlock, whose one thread is also its one warp and that warp's lane.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>

#include <cuda/atomic>
#include <cuda/std/bit>
#define LUTD_DEVICE __device__ __forceinline__
#define LUTD_DEVICE_COLD __device__ __noinline__ inline
#define LUTD_UNROLL _Pragma("unroll")
#define LUTD_NO_UNROLL _Pragma("unroll 1")
#else
#include <atomic>
#include <bit>
#define LUTD_DEVICE inline __attribute__((always_inline))
#define LUTD_DEVICE_COLD inline __attribute__((noinline))
#define LUTD_UNROLL _Pragma("GCC unroll 16")
#define LUTD_NO_UNROLL
#endif

namespace lutd {

// The widest load or store. Every buffer that the kernel touches starts on a multiple of this size
// and is padded to one.
struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};
inline constexpr uint32_t kVectorBytes = sizeof(Vector);

#ifdef __CUDACC__

namespace stdx = cuda::std;

template <class T>
using SystemAtomic = cuda::atomic_ref<T, cuda::thread_scope_system>;
template <class T>
using DeviceAtomic = cuda::atomic_ref<T, cuda::thread_scope_device>;

LUTD_DEVICE void AtomicMin(uint64_t& word, uint64_t value) {
  DeviceAtomic<uint64_t>(word).fetch_min(value, stdx::memory_order_relaxed);
}

// Nothing here is `const __restrict__` or `__ldg`: every buffer is rewritten during the kernel's
// life, and the read-only cache would serve its old contents.
template <class T>
LUTD_DEVICE T LoadAs(const std::byte* from) {
  return *reinterpret_cast<const T*>(from);
}

template <class T>
LUTD_DEVICE void StoreAs(std::byte* to, T value) {
  *reinterpret_cast<T*>(to) = value;
}

// One vector, into shared memory. Before sm_80 the copy is an ordinary load and store.
LUTD_DEVICE void StartCopy(std::byte* to, const std::byte* from) {
  __pipeline_memcpy_async(to, from, kVectorBytes);
}

// Waits for the copies that this thread has started.
LUTD_DEVICE void AwaitCopies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

#else

namespace stdx = std;

template <class T>
using SystemAtomic = std::atomic_ref<T>;
template <class T>
using DeviceAtomic = std::atomic_ref<T>;

LUTD_DEVICE void AtomicMin(uint64_t& word, uint64_t value) {
  const std::atomic_ref atomic(word);
  uint64_t seen = atomic.load(std::memory_order_relaxed);
  while (value < seen && !atomic.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

template <class T>
LUTD_DEVICE T LoadAs(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
LUTD_DEVICE void StoreAs(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

LUTD_DEVICE void StartCopy(std::byte* to, const std::byte* from) {
  StoreAs(to, LoadAs<Vector>(from));
}
LUTD_DEVICE void AwaitCopies() {}

#endif

// The whole block starts to copy `size_bytes`, rounded up to whole vectors, into its shared memory.
// From the host that takes over a microsecond, in which the block can do something else.
template <class Block>
LUTD_DEVICE void StartFetch(const Block& block, std::byte* to, const std::byte* from,
                            uint32_t size_bytes) {
  LUTD_NO_UNROLL
  for (uint32_t at = block.thread() * kVectorBytes; at < size_bytes;
       at += Block::kThreads * kVectorBytes) {
    StartCopy(to + at, from + at);
  }
}

template <class Block>
LUTD_DEVICE void AwaitFetch(const Block& block) {
  AwaitCopies();
  block.Sync();
}

}  // namespace lutd
