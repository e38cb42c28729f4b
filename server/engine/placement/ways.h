// Which way of serving a table's large lookups has been the fastest.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "kernels/resident/plan.h"

namespace lutd::engine {

// A copy on chip takes shared memory from L1, and its clusters leave SMs unused. Whether it makes
// up for that depends on how skewed or smooth the indices are, which only trying tells.
enum class Way : uint8_t {
  kOnChip,
  kCached,        // The kernel takes no shared memory for tables.
  kCachedSmooth,  // The same, with an interp's loop for smooth points. See Tiling.
};

// Lookups are compared only if they agree in their operation, method, and powers of two of their
// count and of their table's size.
using Tuners = std::map<std::tuple<resident::Operation, InterpMethod, int, int>, resident::Tuner>;

}  // namespace lutd::engine
