// Where a launch keeps a table.
#pragma once

#include <cstdint>

#include "lutd/info.h"

namespace lutd {

// Rows that a placement does not hold are read from device memory. No result depends on it.
enum class TablePlacement : uint8_t {
  kAuto,
  kPerBank,       // All rows, once for each bank of shared memory, against conflicts.
  kPerSm,         // All rows, once in each SM.
  kSplit,         // The hot rows, or else the first rows, once in each SM: as many as fit.
  kCluster,       // The same, but spread over two SMs, which holds twice as many.
  kDeviceMemory,  // No rows.
};

struct TableOptions {
  TablePlacement placement = TablePlacement::kAuto;
  RowRange hot = {};  // The rows to keep on chip if not all fit.
};

// What a launch chose for a table.
struct PlacedTable {
  TablePlacement placement = TablePlacement::kDeviceMemory;
  RowRange rows = {};  // On chip.

  bool operator==(const PlacedTable&) const = default;
};

}  // namespace lutd
