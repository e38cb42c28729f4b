// A random test of the engine, its rings and its catalog against a simple model.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/backend.h"

namespace lutd::test {

// Several threads each take `steps` random steps: lookups, swaps, deletes, refused and abandoned
// transactions, and cancellations. The seed fixes the steps; the scheduler interleaves them.
// Reports differences from the model as GoogleTest failures.
void RunModelTest(std::unique_ptr<Backend> backend, uint64_t seed, int steps);

}  // namespace lutd::test
