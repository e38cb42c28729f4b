// The CUDA runtime as the benchmarks use it: an error is an exception.
#pragma once

#include <cstddef>

#include "lutd/detail/arch/runtime.h"

namespace lutd::bench {

using detail::ThrowIfError;

// Waits for all work on the device, and so hangs while an engine lives.
inline void Finish() {
  ThrowIfError(cudaGetLastError());
  ThrowIfError(cudaDeviceSynchronize());
}

inline detail::PinnedMemory MustPin(size_t size_bytes) {
  detail::PinnedMemory memory = detail::AllocatePinned(size_bytes);
  if (!memory) ThrowIfError(cudaErrorMemoryAllocation);
  return memory;
}

}  // namespace lutd::bench
