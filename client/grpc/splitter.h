// Cuts a lookup that is too large for one request into pieces.
#pragma once

#include <cstdint>
#include <vector>

#include "lutd/lookup.h"

namespace lutd::client {

// Treats a lookup as a sequence of items that each give an equal part of the result: a gather's
// indices, a pool's bags, an interp's points. The lookup has passed CheckLookup, and outlives this.
class Splitter {
 public:
  explicit Splitter(const LookupRequest& lookup);

  uint64_t items() const { return TensorSpec{.shape = item_shape_}.elements(); }

  // The bytes that these items take in a request.
  uint64_t InputBytes(uint64_t first, uint64_t count) const;

  // Lowers `count`, if possible, so that the next piece starts on a multiple of `alignment`
  // elements in every tensor.
  uint64_t Align(uint64_t first, uint64_t count, uint64_t alignment) const;

  struct Piece {
    LookupRequest lookup;
    uint64_t first_position;
    std::vector<uint64_t> offsets = {};  // The memory behind a pool's offsets.
  };
  // Returns the lookup of these items alone. Its result has one row for each.
  Piece Cut(uint64_t first, uint64_t count) const;

  // Returns the spec of the whole result, given that of any piece's result.
  TensorSpec Whole(TensorSpec piece) const;

 private:
  const LookupRequest& lookup_;
  Shape item_shape_;
  Shape point_shape_;  // The last axis of an interp's points, if it may hold coordinates.
};

}  // namespace lutd::client
