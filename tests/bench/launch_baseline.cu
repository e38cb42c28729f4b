#include <atomic>
#include <cuda/atomic>

#include "common/sizes.h"
#include "tests/bench/launch_baseline.h"

namespace lutd::bench {
namespace {

__global__ void GatherThenFlag(const uint32_t* __restrict__ table, const uint4* indices,
                               uint4* rows, uint32_t vectors, uint32_t& finished, uint32_t& flag,
                               uint32_t sequence) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < vectors) {
    const uint4 index = indices[i];
    rows[i] = {table[index.x], table[index.y], table[index.z], table[index.w]};
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (gridDim.x > 1) {
    const cuda::atomic_ref<uint32_t, cuda::thread_scope_device> blocks(finished);
    if (blocks.fetch_add(1, cuda::memory_order_acq_rel) + 1 < gridDim.x) return;
    blocks.store(0, cuda::memory_order_relaxed);
  }
  cuda::atomic_ref<uint32_t, cuda::thread_scope_system>(flag).store(sequence,
                                                                    cuda::memory_order_release);
}

}  // namespace

LaunchBaseline::LaunchBaseline(std::span<const uint32_t> table, uint32_t count)
    : count_(count), mapped_(MustPin((kFlagWords + size_t{2} * count) * sizeof(uint32_t))) {
  *Words(mapped_.get()) = 0;
  detail::ThrowIfError(detail::CreateStream(stream_));
  device_ = detail::AllocateBuffer(kFlagWords * sizeof(uint32_t) + table.size_bytes());
  void* const device = device_.get();
  detail::ThrowIfError(cudaMemset(device, 0, sizeof(uint32_t)));
  detail::ThrowIfError(
      cudaMemcpy(Words(device) + kFlagWords, table.data(), table.size_bytes(), cudaMemcpyDefault));
  detail::ThrowIfError(cudaDeviceSynchronize());
}

void LaunchBaseline::Gather(uint32_t threads_per_block) {
  uint32_t& flag = *Words(mapped_.get());
  uint32_t* const device = Words(device_.get());
  const uint32_t vectors = count_ / 4;
  GatherThenFlag<<<CeilDiv(vectors, threads_per_block), threads_per_block, 0, stream_.get()>>>(
      device + kFlagWords, reinterpret_cast<const uint4*>(indices().data()),
      reinterpret_cast<uint4*>(rows().data()), vectors, *device, flag, ++sequence_);
  detail::ThrowIfError(cudaGetLastError());
  while (std::atomic_ref(flag).load(std::memory_order_acquire) != sequence_) {
  }
}

}  // namespace lutd::bench
