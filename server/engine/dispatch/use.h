// What one task asks of its table.
#pragma once

#include <cstdint>

#include "server/engine/catalog/catalog.h"

namespace lutd::engine {

struct Use {
  Demand& demand() const { return table->activity->DemandFor(part); }

  const Table* table;
  Part part;
  uint64_t lookups;
  bool is_streamed;  // See Traffic.
};

}  // namespace lutd::engine
