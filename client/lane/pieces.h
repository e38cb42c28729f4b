// Cuts a batch of lookups into pieces of about one size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lutd/lookup.h"

namespace lutd::lane::client {

// What one request takes: some whole lookups, or some of the items of one.
struct Piece {
  struct Items {
    uint64_t first;
    uint64_t count;
  };

  size_t first_lookup;
  size_t lookups;
  std::optional<Items> items;
  uint64_t size_bytes;    // The most that its inputs and results take in a segment.
  uint64_t start_bytes;   // Where its rows start in its first lookup's result.
  uint64_t result_bytes;  // With the padding between results.
};

// The most that a lookup and its result take in a segment.
uint64_t SizeInSegment(const LookupRequest& lookup, const TensorSpec& result);

// Keeps the order. A piece is larger than `piece_bytes` only if it is a single item.
std::vector<Piece> CutIntoPieces(std::span<const LookupRequest> lookups,
                                 std::span<const TensorSpec> results, uint64_t piece_bytes);

}  // namespace lutd::lane::client
