// The kernels of lutd::kernels, compiled for every dtype.
#pragma once

#include <cstdint>
#include <span>

#include "lutd/detail/launch/local_work.h"
#include "lutd/stream_options.h"

namespace lutd::local::cuda {

// Into the current context, with the memory that they report in. Left to a first launch, that might
// wait for all streams.
void LoadKernels();

// See Gpu::Run.
uint64_t RunKernels(std::span<detail::KeyedWork> works, const StreamOptions& options);

}  // namespace lutd::local::cuda
