// How a version of a table lies in device memory: its rows, then its descriptor, then its grid.
#pragma once

#include <cstdint>

#include "kernels/resident/job.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/detail/table/numbers.h"

namespace lutd::resident {

// The rows are padded to whole vectors, which is how the kernel loads them.
constexpr uint64_t DescriptorOffset(uint64_t table_bytes) {
  return RoundUp<uint64_t>(table_bytes, kVectorBytes);
}

constexpr uint64_t GridOffset(uint64_t table_bytes) {
  return DescriptorOffset(table_bytes) + sizeof(TableDescriptor);
}

}  // namespace lutd::resident
