// Inputs and outputs for the examples.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lutd/kernels.cuh"

namespace lutd::examples {

// Random bits that depend only on `x`, so the CPU and the GPU draw the same.
constexpr uint32_t Hash(uint32_t x) {
  x = (x ^ x >> 16) * 0x7feb352dU;
  x = (x ^ x >> 15) * 0x846ca68bU;
  return x ^ x >> 16;
}

// A quick stream of random numbers in a register.
class Random {
 public:
  constexpr explicit Random(uint32_t seed) : state_(Hash(seed)) {}

  constexpr uint32_t Next() { return state_ = state_ * 1664525U + 1013904223U; }
  __host__ __device__ uint32_t Below(uint32_t end) {
#ifdef __CUDA_ARCH__
    return __umulhi(Next(), end);
#else
    return uint64_t{Next()} * end >> 32;
#endif
  }

 private:
  uint32_t state_;
};

template <class Make>
auto Generate(size_t size, const Make& make) {
  std::vector<decltype(make(size))> elements(size);
  for (size_t i = 0; i < size; ++i) elements[i] = make(i);
  return elements;
}

static __global__ void FindDifference(const std::byte* a, const std::byte* b, size_t size_bytes,
                                      bool* differ) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size_bytes;
       i += size_t{gridDim.x} * blockDim.x) {
    if (a[i] != b[i]) *differ = true;
  }
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t size)
      : memory_(detail::AllocateBuffer(size * sizeof(T))), size_(size) {}
  explicit DeviceArray(const std::vector<T>& elements) : DeviceArray(elements.size()) {
    detail::ThrowIfError(
        cudaMemcpy(data(), elements.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
  }

  T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  size_t size() const { return size_; }

  std::vector<T> ToHost() const {
    std::vector<T> elements(size_);
    detail::ThrowIfError(
        cudaMemcpy(elements.data(), data(), size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return elements;
  }

  bool HasSameBytes(const DeviceArray& other) const {
    const DeviceArray<uint8_t> differ(std::vector<uint8_t>{0});
    FindDifference<<<1024, 256>>>(memory_.get(), other.memory_.get(), size_ * sizeof(T),
                                  reinterpret_cast<bool*>(differ.data()));
    detail::ThrowIfError(cudaGetLastError());
    return differ.ToHost().front() == 0;
  }

 private:
  detail::DeviceBuffer memory_;
  size_t size_;
};

}  // namespace lutd::examples
