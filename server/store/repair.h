// Repairs a store whose tables are damaged, for --recover.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace lutd::store {

struct Repair {
  std::string name;
  uint64_t restored_generation;  // 0 if no version was whole.
};

// In one transaction, rolls each damaged table back to its newest whole version, or deletes it.
absl::StatusOr<std::vector<Repair>> RepairTables(Store& store);

}  // namespace lutd::store
