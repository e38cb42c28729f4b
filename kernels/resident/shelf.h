// The list of the tables that one block holds on chip.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace lutd::resident {

// One table on a shelf.
struct ShelfEntry {
  uint64_t version_id;
  const std::byte* window;  // The part of the master that is on chip. It starts a stripe.
  uint32_t window_bytes;
  uint32_t offset : 24;  // Of the share in shared memory; the same in every block of the span.
  uint32_t span_log2 : 8;

  bool operator==(const ShelfEntry&) const = default;
};

struct alignas(16) Shelf {
  static constexpr uint32_t kCapacity = 64;

  // Null if the version is not here.
  constexpr const ShelfEntry* Find(uint64_t version_id) const {
    for (uint32_t i = 0; i < size; ++i) {
      if (entries[i].version_id == version_id) return &entries[i];
    }
    return nullptr;
  }

  bool operator==(const Shelf& other) const {
    return std::ranges::equal(std::span(entries).first(size),
                              std::span(other.entries).first(other.size));
  }

  uint32_t size;
  std::array<ShelfEntry, kCapacity> entries;
};

}  // namespace lutd::resident
