// The back end that runs the serve loop on CPU threads. They sleep when there is no work.
#pragma once

#include <cstdint>
#include <memory>

#include "common/sizes.h"
#include "kernels/backend/backend.h"

namespace lutd::backend {

// The shape of the GPU to simulate. By default, one cluster of an H100, so that a table on its own
// gets the same placement as it would there.
struct HostOptions {
  uint32_t blocks = 16;
  uint32_t max_cluster_size = 16;
  uint32_t shared_bytes = 227 * kKiB;  // For each block.
  // Without it, large jobs in host memory are staged as they would be on a GPU, which is slower.
  bool streams_host_memory = false;
};

std::unique_ptr<Backend> MakeHostBackend(const HostOptions& options);

// The host memory that this process holds.
uint64_t ResidentBytes();

}  // namespace lutd::backend
