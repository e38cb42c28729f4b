// The CUDA runtime as the benchmarks use it: an error is an exception.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/runtime.h"

namespace lutd::bench {

// Waits for all work on the device, and so hangs while an engine lives.
inline void Finish() {
  ThrowIfError(cudaGetLastError());
  ThrowIfError(cudaDeviceSynchronize());
}

inline PinnedMemory MustPin(size_t size_bytes) {
  PinnedMemory memory = AllocatePinned(size_bytes);
  if (!memory) ThrowIfError(cudaErrorMemoryAllocation);
  return memory;
}

}  // namespace lutd::bench
