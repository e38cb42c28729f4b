// The CUDA runtime in C++ terms: its errors as error codes, its handles as owners.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <system_error>
#include <type_traits>

namespace lutd::detail {

inline std::error_code ToErrorCode(cudaError_t error) {
  static const struct : std::error_category {
    const char* name() const noexcept override { return "cuda"; }
    std::string message(int code) const override {
      return cudaGetErrorString(static_cast<cudaError_t>(code));
    }
  } kCategory{};
  return {error, kCategory};
}

// Also clears the error, so that the user's next cudaGetLastError does not report it again.
inline void ThrowIfError(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  throw std::system_error(ToErrorCode(error), "lutd");
}

// Of the current device.
inline uint32_t Attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  ThrowIfError(cudaGetDevice(&device));
  ThrowIfError(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

#define LUTD_RETURN_IF_CUDA_ERROR(...)                                               \
  do {                                                                               \
    if (const std::error_code lutd_error = ::lutd::detail::ToErrorCode(__VA_ARGS__)) \
      return lutd_error;                                                             \
  } while (false)

template <auto kDestroy>
struct CudaDeleter {
  // Fails only on a device that is already lost, which the next call reports.
  void operator()(auto* handle) const { kDestroy(handle); }
};

using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, CudaDeleter<cudaStreamDestroy>>;

// Freeing either waits for every kernel on the device.
using DeviceBuffer = std::unique_ptr<std::byte, CudaDeleter<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, CudaDeleter<cudaFreeHost>>;

inline DeviceBuffer AllocateBuffer(size_t size_bytes) {
  void* memory = nullptr;
  ThrowIfError(cudaMalloc(&memory, size_bytes));
  return DeviceBuffer(static_cast<std::byte*>(memory));
}

// The stream does not synchronise with the legacy default stream.
inline cudaError_t CreateStream(Stream& stream) {
  cudaStream_t handle = nullptr;
  const cudaError_t error = cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking);
  stream.reset(handle);
  return error;
}

// Null if there is no budget.
inline PinnedMemory AllocatePinned(size_t size_bytes) {
  void* memory = nullptr;
  if (cudaHostAlloc(&memory, size_bytes, cudaHostAllocMapped) != cudaSuccess) return nullptr;
  return PinnedMemory(static_cast<std::byte*>(memory));
}

}  // namespace lutd::detail
