// The GPU's side of lutd-keys-bench: its queries, and the kernel that a user would write.
#pragma once

#include <cstdint>
#include <span>

#include "lutd/detail/arch/runtime.h"

namespace lutd::bench {

inline constexpr uint32_t kQueries = 1 << 27;

struct Queries {
  detail::DeviceBuffer keys;     // A uint64 for each.
  detail::DeviceBuffer results;  // An int32 for each.
  uint32_t present = 0;          // Of the keys that they are drawn from.
  uint32_t all = 0;
};

// Drawn evenly from `all`, of which the first `present` are in the table.
Queries MakeQueries(std::span<const uint64_t> all, uint32_t present);
void PoisonResults(const Queries& queries);
bool AreResultsRight(const Queries& queries);

// Linear probing, with a key and its row in one read through the read-only cache.
class OpenTable {
 public:
  // With so many slots for each key.
  OpenTable(std::span<const uint64_t> keys, uint32_t spread);

  // In blocks of so many threads. Waits.
  void Find(const Queries& queries, uint32_t threads) const;

 private:
  uint32_t size_;
  detail::DeviceBuffer slots_;
};

}  // namespace lutd::bench
