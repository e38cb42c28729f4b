// Which SMs hold which tables.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "kernels/backend.h"
#include "kernels/job.h"
#include "kernels/shelf.h"
#include "lutd/info.h"

namespace lutd {

struct Plan {
  struct Copies {
    BlockSet holders;
    Residency residency;
  };

  uint32_t cluster_log2 = 0;
  std::vector<Shelf> shelves;                   // One for each block of the grid.
  std::unordered_map<uint64_t, Copies> copies;  // By version id, for the tables on chip.
};

// A pure function of the chip and of the tables' sizes and order. So when a table is replaced by
// one of the same size, every other table stays where it is.
//
// A table takes the fewest SMs that can hold it, and clusters are as small as that allows, since
// large ones leave SMs unused. Each table gets one copy, smallest first, while there is room. The
// room that is left is shared out as further copies, starting from the block that polls.
Plan Place(const Chip& chip, std::span<const TableVersion> tables);

}  // namespace lutd
