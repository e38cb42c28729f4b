// The list of the tables that one block holds on chip.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace lutd::resident {

struct alignas(16) Resident {
  uint64_t version_id;
  const std::byte* window;  // The part of the master that is on chip. It starts a stripe.
  uint32_t window_bytes;
  uint32_t offset;  // Of the share in shared memory; the same in every block of the span.
  uint32_t span_log2;

  bool operator==(const Resident&) const = default;
};

struct Shelf {
  static constexpr uint32_t kCapacity = 64;

  // Null if the version is not here.
  constexpr const Resident* Find(uint64_t version_id) const {
    for (uint32_t i = 0; i < size; ++i) {
      if (residents[i].version_id == version_id) return &residents[i];
    }
    return nullptr;
  }

  bool operator==(const Shelf& other) const {
    return std::ranges::equal(std::span(residents).first(size),
                              std::span(other.residents).first(other.size));
  }

  uint32_t size;
  std::array<Resident, kCapacity> residents;
};

}  // namespace lutd::resident
