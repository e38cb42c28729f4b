// The CUDA runtime as the benchmarks use it: an error is an exception.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <system_error>

#include "kernels/cuda/runtime.h"

namespace lutd::bench {

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::system_error(ToErrorCode(error));
}

// Waits for all work on the device, and so hangs while an engine lives.
inline void Finish() {
  Check(cudaGetLastError());
  Check(cudaDeviceSynchronize());
}

inline uint32_t Attribute(cudaDeviceAttr attribute) {
  int value = 0;
  Check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

// Freeing it waits for every kernel on the device.
using DeviceBuffer = std::unique_ptr<std::byte, CudaDeleter<cudaFree>>;

inline DeviceBuffer AllocateBuffer(size_t size_bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, size_bytes));
  return DeviceBuffer(static_cast<std::byte*>(memory));
}

inline PinnedMemory MustPin(size_t size_bytes) {
  PinnedMemory memory = AllocatePinned(size_bytes);
  if (!memory) Check(cudaErrorMemoryAllocation);
  return memory;
}

}  // namespace lutd::bench
