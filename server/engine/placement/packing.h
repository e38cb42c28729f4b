// Fits copies of given sizes onto the SMs of a chip.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/resident/job.h"

namespace lutd::engine {

struct Packing {
  // Where the copies of one item are. It has none if it found no space.
  struct Copies {
    uint32_t span_log2 = 0;
    uint32_t count = 0;
    resident::BlockSet holders = {};
  };

  uint32_t cluster_log2 = 0;
  std::vector<Copies> items;
};

// Each block has `block_bytes`, and no size is more than the largest cluster holds. Items of no
// bytes get no copy.
//
// An item takes the fewest SMs that can hold it, and clusters are as small as that allows, since
// large ones leave SMs unused. Each item gets one copy, smallest first, while there is space. The
// space that is left is shared out as further copies, starting from the block that polls. If that
// leaves an item out, and another order or wider spans would not, those are used instead.
Packing PackChip(const backend::Chip& chip, std::span<const uint32_t> sizes, uint32_t block_bytes);

// The same in clusters of the chip's largest size, with SMs dealt out in proportion to the weights.
// An item that weighs n times as much as another has n SMs before that gets its first.
Packing PackByWeight(const backend::Chip& chip, std::span<const uint32_t> sizes,
                     std::span<const double> weights, uint32_t block_bytes);

}  // namespace lutd::engine
