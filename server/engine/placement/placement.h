// Which SMs hold which tables.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "lutd/info.h"
#include "server/engine/placement/traffic.h"

namespace lutd::engine {

struct Placeable {
  resident::TableDescriptor table;
  RowRange hot = {};
  Traffic traffic = {};
  bool prefers_cache = false;  // Whether its streamed lookups are faster with all of L1. See Way.
};

Traffic TotalOf(std::span<const Placeable> tables);

struct PlacementPlan {
  struct Copies {
    resident::BlockSet holders;
    Residency residency;
  };

  backend::LaunchShape shape;
  bool has_exchange = false;             // Whether each block sets memory aside for the exchange.
  std::vector<resident::Shelf> shelves;  // One for each block of the grid.
  std::unordered_map<uint64_t, Copies> copies;  // By version id, for the tables on chip.
};

// A pure function of the chip and of the tables' shapes, hot rows, traffic and order. So when a
// table is replaced by one like it, every other table stays where it is.
//
// It chooses which of each table's rows to keep, and PackChip finds them blocks. Shared memory that
// no block needs is left to L1.
//
// Busy tables get SMs in proportion to their traffic, and idle ones what is left. If most of the
// traffic is streamed, the busiest alone decide the launch's shape, so that no other table costs
// them SMs or L1. If there is only one, and it prefers the cache, no table gets any shared memory.
PlacementPlan Place(const backend::Chip& chip, std::span<const Placeable> tables);

// What a table's traffic costs where it is placed. It serves only to compare two plans.
double TimeOf(const Traffic& traffic, const backend::Chip& chip, const backend::LaunchShape& shape,
              const Residency& residency);

}  // namespace lutd::engine
