// Cuts a lookup that is too large for one request.
#pragma once

#include <cstdint>
#include <vector>

#include "lutd/lookup.h"

namespace lutd {

// A lookup as a sequence of items, each of which gives an equal part of the result: a gather's
// indices, a pool's bags, an interp's points. The lookup has passed CheckLookup, and outlives this.
class Pieces {
 public:
  explicit Pieces(const LookupRequest& lookup);

  uint64_t items() const { return TensorSpec{.shape = item_shape_}.elements(); }

  // What these items take in a request.
  uint64_t InputBytes(uint64_t first, uint64_t count) const;

  // Fewer items, if then the next piece starts on a multiple of `alignment` in every tensor.
  uint64_t Align(uint64_t first, uint64_t count, uint64_t alignment) const;

  struct Piece {
    LookupRequest lookup;
    uint64_t first_position;
    std::vector<uint64_t> offsets = {};  // That a pool's view points to.
  };
  // The lookup of these items alone. The first axis of its result counts them.
  Piece Cut(uint64_t first, uint64_t count) const;

  // The spec of the whole result, from that of any piece's.
  TensorSpec Whole(TensorSpec piece) const;

 private:
  const LookupRequest& lookup_;
  Shape item_shape_;
  Shape point_shape_;  // What an interp's pieces keep of the points' shape.
};

}  // namespace lutd
