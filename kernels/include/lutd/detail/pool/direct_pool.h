// Any pool, on a user's own arrays.
//
// The host has read none of them, since on a GPU it would have to wait. So this also checks the
// offsets, and does what the daemon's clients do for it: it leaves out padding, and weighs a mean.
// A thread takes some columns of one bag, and adds up its rows in the order that a staged pool
// does, so the two give the same bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/direct_input.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/pool/partial_pool.h"
#include "lutd/detail/pool/pool_tile.h"
#include "lutd/detail/table/numbers.h"

namespace lutd::detail {

// What a direct pool takes beside its PoolArgs. It ignores their `starts`, and its weights may
// also be booleans that say which indices count.
struct DirectBags {
  DirectNumbers offsets;  // Where each bag starts. Its array is null with `bag_length`.
  uint32_t indices;       // In all bags.
  bool has_last_offset;   // Whether the offsets go on to say where the last bag ends.
  bool has_padding;
  uint64_t padding;  // The bits of an index that is left out.
};

// What a direct pool reports in place of a position, which is always lower.
inline constexpr uint64_t kBadOffsets = uint64_t{1} << 40;
inline constexpr uint64_t kFirstBagWithoutMean = uint64_t{1} << 41;  // Plus the bag's number.

// `Partial` is a PartialPool, whose columns divide a row.
template <class Partial, class Table>
class DirectPool {
 public:
  using Columns = Partial::Columns;

  // For the columns that start at byte `column` of a row.
  LUTD_DEVICE DirectPool(const TableDescriptor& descriptor, const Lookup& lookup,
                         const DirectBags& bags, const Table& table, uint32_t column,
                         uint64_t& first_bad)
      : descriptor_(descriptor),
        lookup_(lookup),
        bags_(bags),
        table_(table),
        column_(column),
        indices_{lookup.input, lookup.input_type},
        weights_{lookup.pool.weights, lookup.pool.weight_type},
        first_bad_(first_bad) {}

  LUTD_DEVICE void Run(uint32_t bag) {
    const Positions positions = PositionsOf(bag);
    Reduce reduce = lookup_.pool.reduce;
    total_weight_ = 1;
    if (reduce == Reduce::kMean && is_weighted()) {
      total_weight_ = TotalWeight(bag, positions);
      reduce = Reduce::kSum;
    }
    const Partial partial =
        reduce == Reduce::kMax ? Pool<Reduce::kMax>(positions) : Pool<Reduce::kSum>(positions);
    StoreAs(lookup_.output + uint64_t{bag} * descriptor_.row_bytes + column_,
            partial.Finish(reduce));
  }

 private:
  using Real = Partial::Real;

  struct Positions {
    LUTD_DEVICE uint32_t size() const { return end - first; }
    LUTD_DEVICE Positions Part(uint32_t from, uint32_t most) const {
      return {from, from + std::min(end - from, most)};
    }

    uint32_t first;
    uint32_t end;
  };

  LUTD_DEVICE bool is_masked() const { return weights_.type.dtype == DType::kBool; }
  LUTD_DEVICE bool is_weighted() const { return weights_.array != nullptr && !is_masked(); }

  // A bag whose offsets are bad is reported, and is empty.
  LUTD_DEVICE Positions PositionsOf(uint32_t bag) const {
    if (bags_.offsets.array == nullptr) {
      return {bag * lookup_.pool.bag_length, (bag + 1) * lookup_.pool.bag_length};
    }
    const bool is_last = bag + 1 == lookup_.count;
    const bool has_end = !is_last || bags_.has_last_offset;
    const uint64_t first = bags_.offsets[bag];
    const uint64_t end = has_end ? bags_.offsets[bag + 1] : bags_.indices;
    const bool is_negative = (has_end ? end : first) > bags_.offsets.type.largest();
    if (is_negative || first > end || end > bags_.indices || (bag == 0 && first != 0) ||
        (is_last && end != bags_.indices)) {
      AtomicMin(first_bad_, kBadOffsets);
      return {};
    }
    return {static_cast<uint32_t>(first), static_cast<uint32_t>(end)};
  }

  LUTD_DEVICE bool IsLeftOut(uint32_t position, uint64_t index) const {
    return (bags_.has_padding && index == bags_.padding) || IsSkipped(lookup_, index) ||
           (is_masked() && weights_[position] == 0);
  }

  // What each weight of a mean is divided by.
  LUTD_DEVICE double TotalWeight(uint32_t bag, Positions positions) const {
    double total = 0;
    double sizes = 0;
    for (uint32_t position = positions.first; position < positions.end; ++position) {
      if (IsLeftOut(position, indices_[position])) continue;
      const auto weight = Decode<double>(weights_.type, weights_[position]);
      total += weight;
      sizes += std::fabs(weight);
    }
    // Weights cancel if a float would keep only the noise of their total.
    if (std::isinf(total) || std::fabs(total) < sizes * 0x1p-23) {
      AtomicMin(first_bad_, kFirstBagWithoutMean + bag);
    }
    return total == 0 ? 1 : total;
  }

  template <Reduce kReduce>
  static LUTD_DEVICE Partial Empty() {
    Partial partial;
    partial.Reset(kReduce);
    return partial;
  }

  template <Reduce kReduce>
  LUTD_DEVICE Partial Pool(Positions bag) const {
    if (bag.size() <= kPoolChunk) return PoolEvery<kReduce>(/*step=*/1, bag);
    const uint32_t length = SegmentLength(descriptor_);
    Partial whole = Empty<kReduce>();
    for (uint32_t first = bag.first; first < bag.end; first += length) {
      whole.Merge(kReduce, PoolSegment<kReduce>(bag.Part(first, length)));
    }
    return whole;
  }

  // Does in turn the work of the threads that share a segment in a staged pool.
  template <Reduce kReduce>
  LUTD_DEVICE Partial PoolSegment(Positions segment) const {
    const uint32_t pack = column_ / (PackElements(descriptor_) * descriptor_.element.size_bytes);
    const uint32_t packs = PacksInTile(descriptor_, pack - pack % kStagedPoolSlices);
    const uint32_t ways = segment.size() <= kPoolChunk ? 1 : SharingWays(packs);
    Partial all = Empty<kReduce>();
    for (uint32_t way = 0; way < ways; ++way) {
      Partial own = Empty<kReduce>();
      for (uint32_t first = segment.first; first < segment.end; first += kPoolChunk) {
        const uint32_t end = segment.Part(first, kPoolChunk).end;
        own.Merge(kReduce, PoolEvery<kReduce>(ways, {first + way, end}));
      }
      all.Merge(kReduce, own);
    }
    return all;
  }

  template <Reduce kReduce>
  LUTD_DEVICE Partial PoolEvery(uint32_t step, Positions positions) const {
    const uint64_t in_range_limit = InRangeLimit(indices_.type, descriptor_.rows);
    Partial partial = Empty<kReduce>();
    for (uint32_t position = positions.first; position < positions.end; position += step) {
      const uint64_t row = indices_[position];
      if (IsLeftOut(position, row)) continue;
      if (row >= in_range_limit) {
        AtomicMin(first_bad_, position);
        continue;
      }
      partial.Add(kReduce, table_.template Load<Columns>(row * descriptor_.row_bytes + column_),
                  WeightAt(position));
    }
    return partial;
  }

  LUTD_DEVICE Real WeightAt(uint32_t position) const {
    if (!is_weighted()) return 1;
    if (total_weight_ == 1) return Decode<Real>(weights_.type, weights_[position]);
    return static_cast<Real>(Decode<double>(weights_.type, weights_[position]) / total_weight_);
  }

  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const DirectBags& bags_;
  const Table& table_;
  const uint32_t column_;
  const DirectNumbers indices_;
  const DirectNumbers weights_;
  uint64_t& first_bad_;
  double total_weight_ = 1;
};

}  // namespace lutd::detail
