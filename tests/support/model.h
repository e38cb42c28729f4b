// A random test of the engine, its rings and its catalog against a simple model.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/backend/backend.h"
#include "kernels/backend/host/host_backend.h"

namespace lutd::test {

// Several threads each take `steps` random steps: lookups, changes of every kind, refused and
// abandoned transactions, and cancellations. The seed fixes the steps; the scheduler interleaves
// them. Reports differences from the model as GoogleTest failures.
void RunModelTest(std::unique_ptr<backend::Backend> backend, uint64_t seed, int steps);

// The same on a store on disk, some of whose commits fail, before or after they have taken effect.
// The device dies, hangs or fails to launch, and each time a new engine takes over from the disk.
void RunModelTestWithFaults(const backend::HostOptions& device, uint64_t seed, int steps,
                            int restarts);

}  // namespace lutd::test
