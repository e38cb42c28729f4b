// A lookup as the planner gets it.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/resident/job.h"
#include "lutd/detail/launch/tiling.h"
#include "lutd/detail/pool/pool_tile.h"

namespace lutd::resident {

// How the blocks reach a lookup's inputs and output.
enum class Access : uint8_t {
  kOverBus,  // They are in host memory, and the blocks on a GPU.
  kHost,     // They are in host memory, and the blocks are CPU threads.
  kDevice,   // They are in the device's own memory.
};

// A lookup whose sizes have been checked, and which has work to do.
struct Work {
  Lookup lookup;                     // Without its tiling.
  const TableDescriptor* table;      // The host's copy.
  const TableDescriptor* on_device;  // The kernel's.
  BagSizes bags = {};
  Access access = Access::kOverBus;
  bool is_output_in_host = false;  // With `kOverBus`, only some of the buffers need be.
  // If not empty, only these are to be done. See PoolLister.
  std::span<const PoolTile> listed = {};
  bool is_smooth = false;  // See Tiling.
};

}  // namespace lutd::resident
