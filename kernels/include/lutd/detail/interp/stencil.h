// Which of a cell's corners make up the value at a point, and how much each weighs.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/limits.h"
#include "lutd/lookup.h"

namespace lutd::detail {

// The edges are only ever indexed by constants, so that they stay in registers.
template <class Real, class Offset = uint64_t>
class Stencil {
 public:
  Stencil() = default;
  LUTD_DEVICE explicit Stencil(InterpMethod method) : method_(method) {}

  // Call this for each axis, and then Finish.
  LUTD_DEVICE void AddAxis(Offset stride_bytes, const AxisPosition& position) {
    auto index = static_cast<Offset>(position.index);
    Weights<Real> weights;
    if (method_ == InterpMethod::kNearest) {
      index += position.fraction > 0.5 ? 1 : 0;
    } else {
      weights = position.weights<Real>();
    }
    corner_ += index * stride_bytes;
    edges_ = {Edge{stride_bytes, weights.near, weights.far}, edges_[0], edges_[1]};
    if (method_ == InterpMethod::kLinear) terms_ *= 2;
    if (method_ == InterpMethod::kTetrahedral) terms_ += 1;
  }

  LUTD_DEVICE void Finish(bool gives_nan) {
    if (method_ == InterpMethod::kTetrahedral) {
      // Only the axes that there are, since a fraction that extrapolates may be below 0.
      if (terms_ > 2) Order(edges_[0], edges_[1]);
      if (terms_ > 3) {
        Order(edges_[1], edges_[2]);
        Order(edges_[0], edges_[1]);
      }
      edges_[0].near = 1 - edges_[0].far;
    }
    if (gives_nan) edges_[0].near = NAN;
  }

  // `entry` gives the number at an offset in the table. A corner of weight 0 counts for nothing.
  LUTD_DEVICE Real Apply(const auto& entry) const {
    Real sum = -0.0;
    LUTD_NO_UNROLL
    for (uint32_t i = 0; i < terms_; ++i) {
      const Term term = TermOf(i);
      if (term.weight != 0) Add(term, entry, sum);
    }
    return sum;
  }

  // Faster, for a method and a number of axes that the compiler knows. It tests no weight, so an
  // entry that is not finite may make it NaN where Apply is not. Any other value is Apply's.
  LUTD_DEVICE Real ApplyUnrolled(const auto& entry) const {
    Real sum = -0.0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < 1U << kMaxGridAxes; ++i) {
      if (i < terms_) Add(TermOf(i), entry, sum);
    }
    return sum;
  }

  // The same for a linear stencil, if `pair` gives the numbers at both ends of the last axis.
  LUTD_DEVICE Real ApplyToPairs(const auto& pair) const {
    Real sum = -0.0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < 1U << kMaxGridAxes; i += 2) {
      if (i >= terms_) continue;
      const std::array<Real, 2> ends = pair(OfBox(i).offset);
      Add(OfBox(i), [&](Offset /*offset*/) { return ends[0]; }, sum);
      Add(OfBox(i + 1), [&](Offset /*offset*/) { return ends[1]; }, sum);
    }
    return sum;
  }

  // The whole warp calls this. Each lane gets the stencil of the `lane` that it names.
  template <uint32_t kAxes, class Block>
  LUTD_DEVICE Stencil OfLane(const Block& block, uint32_t lane) const {
    Stencil other = *this;
    other.corner_ = block.FromLane(corner_, lane);
    LUTD_UNROLL
    for (uint32_t axis = 0; axis < kAxes; ++axis) {
      Edge& edge = other.edges_[axis];
      const bool is_sorted = method_ == InterpMethod::kTetrahedral;
      if (is_sorted) edge.stride_bytes = block.FromLane(edge.stride_bytes, lane);
      if (!is_sorted || axis == 0) edge.near = block.FromLane(edge.near, lane);
      edge.far = block.FromLane(edge.far, lane);
    }
    return other;
  }

 private:
  struct Edge {
    Offset stride_bytes = 0;
    Real near = 1;  // The weights of its two ends.
    Real far = 0;
  };
  struct Term {
    Offset offset;
    Real weight;
  };

  LUTD_DEVICE Term TermOf(uint32_t i) const {
    return method_ == InterpMethod::kTetrahedral ? OfSimplex(i) : OfBox(i);
  }

  static LUTD_DEVICE void Add(const Term& term, const auto& entry, Real& sum) {
    // An explicit fma, so that every loop rounds in the same way.
    sum = std::fma(term.weight, entry(term.offset), sum);
  }

  static LUTD_DEVICE void Order(Edge& a, Edge& b) {
    const Edge first = a;
    if (first.far >= b.far) return;
    a = b;
    b = first;
  }

  // Bit n of `corner` says which end of axis n.
  LUTD_DEVICE Term OfBox(uint32_t corner) const {
    Term term{corner_, 1};
    LUTD_UNROLL
    for (uint32_t axis = 0; axis < kMaxGridAxes; ++axis) {
      const Edge edge = edges_[axis];
      const bool is_far = (corner >> axis & 1) != 0;
      term.offset += is_far ? edge.stride_bytes : 0;
      term.weight *= is_far ? edge.far : edge.near;
    }
    return term;
  }

  // The tetrahedron's corner after `steps` steps from the cell's lowest corner towards its highest.
  // The axis with the largest fraction goes first.
  LUTD_DEVICE Term OfSimplex(uint32_t steps) const {
    const auto [a, b, c] = edges_;
    Term term{corner_, a.near};
    if (steps > 0) term = {term.offset + a.stride_bytes, a.far - b.far};
    if (steps > 1) term = {term.offset + b.stride_bytes, b.far - c.far};
    if (steps > 2) term = {term.offset + c.stride_bytes, c.far};
    return term;
  }

  InterpMethod method_ = InterpMethod::kNearest;
  uint32_t terms_ = 1;
  Offset corner_ = 0;  // The offset of the cell's lowest entry.
  std::array<Edge, kMaxGridAxes> edges_{};
};

}  // namespace lutd::detail
