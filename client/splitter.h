// Cuts a lookup that is too large for one request into pieces.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "common/lookup_checks.h"
#include "lutd/limits.h"
#include "lutd/lookup.h"

namespace lutd::client {

// Treats a lookup as a sequence of items that each give an equal part of the result: a gather's
// indices, a find's keys, a pool's bags, an interp's points. The lookup has passed CheckLookup, and
// outlives this.
class Splitter {
 public:
  explicit Splitter(const LookupRequest& lookup) : lookup_(lookup) {
    if (has_single_indices()) {
      item_shape_ = InputOf(lookup).spec.shape;
    } else if (const auto* pool = std::get_if<PoolRequest>(&lookup)) {
      item_shape_ = {BagCount(*pool)};
    } else {
      // Only the daemon knows whether the last axis holds coordinates. If it might, it stays whole.
      item_shape_ = std::get<InterpRequest>(lookup).points.spec.shape;
      if (!item_shape_.empty() && item_shape_.back() <= kMaxGridAxes) {
        point_shape_ = {item_shape_.back()};
        item_shape_.pop_back();
      }
    }
  }

  uint64_t items() const { return TensorSpec{.shape = item_shape_}.elements(); }

  // The bytes that these items take in a request.
  uint64_t InputBytes(uint64_t first, uint64_t count) const {
    if (has_single_indices()) return count * InputOf(lookup_).spec.element_bytes();
    if (const auto* interp = std::get_if<InterpRequest>(&lookup_)) {
      return count * TensorSpec{interp->points.spec.dtype, point_shape_}.size_bytes();
    }
    const auto& pool = std::get<PoolRequest>(lookup_);
    const uint64_t index_bytes =
        pool.indices.spec.element_bytes() + (pool.weights ? pool.weights->spec.element_bytes() : 0);
    return (BagStart(pool, first + count) - BagStart(pool, first)) * index_bytes +
           (pool.offsets ? count * sizeof(uint64_t) : 0);
  }

  // Lowers `count`, if possible, so that the next piece starts on a multiple of `alignment`
  // elements in every tensor.
  uint64_t Align(uint64_t first, uint64_t count, uint64_t alignment) const {
    const auto* const pool = std::get_if<PoolRequest>(&lookup_);
    for (uint64_t end = (first + count) / alignment * alignment; end > first; end -= alignment) {
      if (pool == nullptr || BagStart(*pool, end) % alignment == 0) return end - first;
    }
    return count;
  }

  // Returns an interp of no points that only a grid of one axis accepts. Returns nothing if the
  // answer could not change the pieces' positions.
  std::optional<LookupRequest> ProbeForOneAxis() const {
    if (point_shape_.empty() || point_shape_[0] == points_per_item_) return std::nullopt;
    InterpRequest probe = std::get<InterpRequest>(lookup_);
    probe.points = Slice(probe.points, 0, {0});
    probe.coordinates.clear();
    return probe;
  }
  void CountElementsAsPoints() { points_per_item_ = point_shape_.at(0); }

  struct Piece {
    LookupRequest lookup;
    uint64_t first_position;
    std::vector<uint64_t> offsets = {};  // The memory behind a pool's offsets.
  };
  // Returns the lookup of these items alone. Its result has one row for each.
  Piece Cut(uint64_t first, uint64_t count) const {
    if (const auto* pool = std::get_if<PoolRequest>(&lookup_)) return CutBags(*pool, first, count);
    Piece piece{lookup_, first * points_per_item_};
    if (auto* gather = std::get_if<GatherRequest>(&piece.lookup)) {
      gather->indices = Slice(gather->indices, first, {count});
    } else if (auto* find = std::get_if<FindRequest>(&piece.lookup)) {
      find->keys = Slice(find->keys, first, {count});
    } else {
      TensorView& points = std::get<InterpRequest>(piece.lookup).points;
      Shape shape = {count};
      if (!point_shape_.empty()) shape.push_back(point_shape_[0]);
      points = Slice(points, first * TensorSpec{.shape = point_shape_}.elements(), shape);
    }
    return piece;
  }

  // Returns the spec of the whole result, given that of any piece's result.
  TensorSpec Whole(TensorSpec piece) const {
    piece.shape.erase(piece.shape.begin());
    piece.shape.insert(piece.shape.begin(), item_shape_.begin(), item_shape_.end());
    return piece;
  }

 private:
  // Whether each element of the input is an item.
  bool has_single_indices() const {
    return std::holds_alternative<GatherRequest>(lookup_) ||
           std::holds_alternative<FindRequest>(lookup_);
  }

  // The elements from `first` on, as a tensor of the given shape.
  static TensorView Slice(const TensorView& whole, uint64_t first, Shape shape) {
    const TensorSpec spec{whole.spec.dtype, std::move(shape)};
    return {spec, whole.bytes.subspan(first * spec.element_bytes(), spec.size_bytes())};
  }

  static Piece CutBags(PoolRequest pool, uint64_t first, uint64_t count) {
    const uint64_t start = BagStart(pool, first);
    std::vector<uint64_t> offsets;
    Shape shape = {count, pool.indices.spec.shape.back()};
    if (pool.offsets) {
      offsets.resize(count);
      for (uint64_t i = 0; i < count; ++i) offsets[i] = BagStart(pool, first + i) - start;
      shape = {BagStart(pool, first + count) - start};
      pool.offsets = ViewOf(offsets);
    }
    pool.indices = Slice(pool.indices, start, shape);
    if (pool.weights) pool.weights = Slice(*pool.weights, start, shape);
    return {std::move(pool), start, std::move(offsets)};
  }

  const LookupRequest& lookup_;
  Shape item_shape_;
  Shape point_shape_;  // The last axis of an interp's points, if it may hold coordinates.
  uint64_t points_per_item_ = 1;
};

}  // namespace lutd::client
