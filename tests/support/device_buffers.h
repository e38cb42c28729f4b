// Lookups from device memory to device memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "server/engine/engine.h"

namespace lutd::test {

struct InPlaceReply {
  uint64_t generation;
  Tensor result;
};

// For one thread at a time. Must not outlive the back end. Make it before the put of its table,
// since compute-sanitizer knows only the memory that there was at the kernel's last launch.
class DeviceBuffers {
 public:
  DeviceBuffers(backend::Backend& backend, uint64_t capacity_bytes);

  // Uploads the lookup's inputs, runs it in place, and downloads a result of `result_bytes`. The
  // output is poisoned first, and the test fails if anything past its padding is written.
  absl::StatusOr<InPlaceReply> Run(engine::Engine& engine, LookupRequest lookup,
                                   uint64_t result_bytes, const Consistency& consistency = {});

 private:
  std::span<std::byte> Upload(std::span<const std::byte> bytes);

  backend::Backend& backend_;
  const uint64_t capacity_bytes_;
  backend::DeviceMemory memory_;
  uint64_t used_bytes_ = 0;
};

}  // namespace lutd::test
