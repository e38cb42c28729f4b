// Device memory for the kernels of one call.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "lutd/detail/arch/context.h"
#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/sizes.h"

namespace lutd::detail {

// It is allocated and freed in the order of a stream, so neither waits, and both can be captured.
class Scratch {
 public:
  Scratch(size_t size_bytes, cudaStream_t stream) : memory_(nullptr, Free{stream}) {
    const BesideCaptures beside_captures;
    void* memory = nullptr;
    ThrowIfError(cudaMallocFromPoolAsync(&memory, size_bytes, Pool(), stream));
    memory_.reset(static_cast<std::byte*>(memory));
  }

  std::byte* get() const { return memory_.get(); }

 private:
  struct Free {
    void operator()(std::byte* memory) const {
      const BesideCaptures beside_captures;
      cudaFreeAsync(memory, stream);
    }

    cudaStream_t stream;
  };

  // The device's default pool gives its memory back whenever a stream is waited for, and getting it
  // again takes longer than most lookups.
  static cudaMemPool_t Pool() {
    struct Own {
      cudaMemPool_t pool = nullptr;
    };
    return PerContext<Own>::With([](Own& own) {
      if (own.pool != nullptr) return own.pool;
      cudaMemPoolProps properties{};
      properties.allocType = cudaMemAllocationTypePinned;
      properties.location.type = cudaMemLocationTypeDevice;
      ThrowIfError(cudaGetDevice(&properties.location.id));
      ThrowIfError(cudaMemPoolCreate(&own.pool, &properties));
      uint64_t kept_bytes = 256 * kMiB;
      int may_wait = 0;  // For another stream, to reuse its memory.
      ThrowIfError(cudaMemPoolSetAttribute(own.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
      ThrowIfError(
          cudaMemPoolSetAttribute(own.pool, cudaMemPoolReuseAllowInternalDependencies, &may_wait));
      return own.pool;
    });
  }

  std::unique_ptr<std::byte, Free> memory_;
};

}  // namespace lutd::detail
