// Fits copies of given sizes onto the SMs of a chip.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend/backend.h"
#include "lutd/detail/lookup/lookup.h"

namespace lutd::engine {

struct Packing {
  // Where the copies of one item are. It has none if it found no room.
  struct Spots {
    uint32_t span_log2 = 0;
    uint32_t copies = 0;
    detail::BlockSet holders = {};
  };

  uint32_t cluster_log2 = 0;
  std::vector<Spots> items;
};

// Each block has `room_bytes`, and no size is more than the largest cluster holds. Items of no
// bytes get no copy.
//
// An item takes the fewest SMs that can hold it, and clusters are as small as that allows, since
// large ones leave SMs unused. Each item gets one copy, smallest first, while there is room. The
// room that is left is shared out as further copies, starting from the block that polls. If that
// leaves an item out, and another order or wider spans would not, those are used instead.
Packing PackChip(const backend::Chip& chip, std::span<const uint32_t> sizes, uint32_t room_bytes);

}  // namespace lutd::engine
