// Which of a cell's corners make up the value at a point, and how much each weighs.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/lookup.h"

namespace lutd::detail {

// For up to `kMaxAxes` axes. The edges are only ever indexed by constants, so that they stay in
// registers.
template <class Real, uint32_t kMaxAxes, class Offset = uint64_t>
class Stencil {
 public:
  Stencil() = default;
  LUTD_DEVICE explicit Stencil(InterpMethod method) : method_(method) {}

  // See AxisRef::origin_bytes.
  LUTD_DEVICE void AddOrigin(Offset origin_bytes) { corner_ += origin_bytes; }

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
    LUTD_UNROLL
    for (uint32_t i = kMaxAxes - 1; i > 0; --i) edges_[i] = edges_[i - 1];
    edges_[0] = {stride_bytes, weights.near, weights.far};
    if (method_ == InterpMethod::kLinear) terms_ *= 2;
    if (method_ == InterpMethod::kTetrahedral) terms_ += 1;
  }

  LUTD_DEVICE void Finish(bool gives_nan) {
    if (method_ == InterpMethod::kTetrahedral) {
      // Sorts only the axes that there are, since a fraction that extrapolates may be below 0.
      LUTD_UNROLL
      for (uint32_t sorted = 1; sorted < kMaxAxes; ++sorted) {
        if (sorted + 1 >= terms_) continue;
        LUTD_UNROLL
        for (uint32_t i = sorted; i > 0; --i) Order(edges_[i - 1], edges_[i]);
      }
      edges_[0].near = 1 - edges_[0].far;
    }
    if (gives_nan) (kKeepsNear ? edges_[0].near : edges_[0].far) = NAN;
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
    for (uint32_t i = 0; i < 1U << kMaxAxes; ++i) {
      if (i < terms_) Add(TermOf(i), entry, sum);
    }
    return sum;
  }

  // The same for a linear stencil, if `pair` gives the numbers at both ends of the last axis.
  LUTD_DEVICE Real ApplyToPairs(const auto& pair) const {
    Real sum = -0.0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < 1U << kMaxAxes; i += 2) {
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
  // In floats, 1 - far would lose the digits of a small near weight. In doubles it is that weight,
  // and six edges would not fit the registers if they kept it.
  static constexpr bool kKeepsNear = std::is_same_v<Real, float>;

  struct Edge {
    LUTD_DEVICE Real WeightOf(bool is_far) const {
      if (is_far) return far;
      return kKeepsNear ? near : 1 - far;
    }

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
    for (uint32_t axis = 0; axis < kMaxAxes; ++axis) {
      const Edge edge = edges_[axis];
      const bool is_far = (corner >> axis & 1) != 0;
      term.offset += is_far ? edge.stride_bytes : 0;
      term.weight *= edge.WeightOf(is_far);
    }
    return term;
  }

  // The simplex's corner after `steps` steps from the cell's lowest corner towards its highest.
  // The axis with the largest fraction goes first.
  LUTD_DEVICE Term OfSimplex(uint32_t steps) const {
    Term term{corner_, edges_[0].WeightOf(/*is_far=*/false)};
    LUTD_UNROLL
    for (uint32_t i = 0; i < kMaxAxes; ++i) {
      const Edge edge = edges_[i];
      const Real next_far = i + 1 < kMaxAxes ? edges_[i + 1].far : 0;
      if (steps > i) term = {term.offset + edge.stride_bytes, edge.far - next_far};
    }
    return term;
  }

  InterpMethod method_ = InterpMethod::kNearest;
  uint32_t terms_ = 1;
  Offset corner_ = 0;  // The offset of the cell's lowest entry.
  std::array<Edge, kMaxAxes> edges_{};
};

}  // namespace lutd::detail
