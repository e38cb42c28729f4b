// Any pool, on a user's own arrays.
//
// The host has read none of them, since on a GPU it would have to wait. So this also checks the
// offsets, and does what the daemon's clients do for it: it leaves out padding, and weighs a mean.
//
// A *team* of neighbouring lanes takes some columns of one bag. Each lane reads and checks one of
// the bag's next indices, and the team passes them round. So the options cost a lane one test for
// many rows, and the loop that adds is the same for all. Rows are added in the order of a staged
// pool, so the two give the same bits.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/direct_input.h"
#include "lutd/detail/lookup/first_bad.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/pool/direct_columns.h"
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

// On a GPU, a team has a power of two of lanes, and at least as many as it reads rows at once.
inline constexpr uint32_t kSmallestTeam = 8;

// `Source` is a PlainColumns or a DecodedColumns. Instructions set the rate, so without
// `kHasOptions` it is compiled for sums and means that have no weights.
template <class Block, class Source, bool kHasOptions>
class DirectPool {
 public:
  using Partial = Source::Partial;
  using Columns = Partial::Columns;

  // The source's columns start at byte `column` of a row of the result.
  LUTD_DEVICE DirectPool(const Block& block, const TableDescriptor& descriptor,
                         const Lookup& lookup, const DirectBags& bags, uint32_t team_lanes,
                         const Source& source, uint32_t column)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        bags_(bags),
        team_lanes_(team_lanes),
        in_team_(block.lane() & (team_lanes - 1)),
        source_(source),
        column_(column),
        indices_{lookup.input, lookup.input_type},
        weights_{lookup.pool.weights, lookup.pool.weight_type},
        in_range_limit_(InRangeLimit(lookup.input_type, descriptor.rows)),
        padding_(bags.has_padding ? bags.padding : UINT64_MAX) {}

  // The lowest of what it has found so far, or `kNoBadIndex`.
  LUTD_DEVICE uint64_t first_bad() const { return first_bad_; }

  struct Positions {
    LUTD_DEVICE uint32_t size() const { return end - first; }
    LUTD_DEVICE Positions Part(uint32_t from, uint32_t most) const {
      return {std::min(from, end), std::min(from + most, end)};
    }

    uint32_t first;
    uint32_t end;
  };

  // A bag whose offsets are bad is reported, and is empty. So is any past the last.
  LUTD_DEVICE Positions PositionsOf(uint32_t bag) {
    if (bag >= lookup_.count) return {};
    if (bags_.offsets.array == nullptr) {
      return {bag * lookup_.pool.bag_length, (bag + 1) * lookup_.pool.bag_length};
    }
    const bool is_last = bag + 1 == lookup_.count;
    const bool has_end = !is_last || bags_.has_last_offset;
    const uint64_t first = bags_.offsets[bag];
    const uint64_t next = bags_.offsets[has_end ? bag + 1 : bag];
    const uint64_t end = has_end ? next : bags_.indices;
    if (next > bags_.offsets.type.largest() || first > end || end > bags_.indices ||
        (bag == 0 && first != 0) || (is_last && end != bags_.indices)) {
      Note(kBadOffsets);
      return {};
    }
    return {static_cast<uint32_t>(first), static_cast<uint32_t>(end)};
  }

  // Starts to bring a bag's first indices into L2.
  LUTD_DEVICE void Prefetch(Positions positions) const {
    if (positions.size() == 0) return;
    PrefetchLine(indices_.array + uint64_t{positions.first} * indices_.type.size_bytes);
  }

  // The whole warp calls the rest, each team with its own bag.

  LUTD_DEVICE Columns Run(uint32_t bag, Positions positions) {
    total_weight_ = weighs_mean() ? TotalWeight(bag, positions) : 1;
    return PoolInSegments(positions).Finish(weighs_mean() ? Reduce::kSum : lookup_.pool.reduce);
  }

  // Whether all the bags take one pass: none has segments, or needs its weights added up first.
  LUTD_DEVICE bool AreShort(Positions positions) const {
    return !block_.AnyLane(weighs_mean() || positions.size() > kPoolChunk);
  }

  // As Run, with fewer instructions.
  LUTD_DEVICE Columns RunShort(Positions positions) {
    return PoolEvery<kShortBatch>(/*step=*/1, positions).Finish(lookup_.pool.reduce);
  }

 private:
  using Real = Partial::Real;
  using Place = Source::Place;
  using Raw = Source::Raw;
  static constexpr Place kNowhere = std::numeric_limits<Place>::max();
  // The rows that a thread reads at once. A long bag needs registers for its sums so far.
  static constexpr uint32_t kShortBatch = std::min(Block::kLanes, kSmallestTeam);
  static constexpr uint32_t kLongBatch = std::min(Block::kLanes, kSmallestTeam / 2);

  // The bits at one position.
  struct Input {
    uint64_t index = 0;
    uint64_t weight = 0;
  };

  // What an index adds to its bag.
  struct Term {
    Place place = kNowhere;
    Real weight = 1;
  };

  LUTD_DEVICE bool has_weights() const { return kHasOptions && weights_.array != nullptr; }
  LUTD_DEVICE bool is_masked() const { return kHasOptions && weights_.type.dtype == DType::kBool; }
  LUTD_DEVICE bool is_weighted() const { return has_weights() && !is_masked(); }
  LUTD_DEVICE bool weighs_mean() const {
    return lookup_.pool.reduce == Reduce::kMean && is_weighted();
  }

  LUTD_DEVICE void Note(uint64_t bad) { first_bad_ = std::min(first_bad_, bad); }

  LUTD_DEVICE bool IsLeftOut(Input input) const {
    return (bags_.has_padding && input.index == bags_.padding) || IsSkipped(lookup_, input.index) ||
           (is_masked() && input.weight == 0);
  }

  // What each weight of a mean is divided by.
  LUTD_DEVICE double TotalWeight(uint32_t bag, Positions positions) {
    double total = 0;
    double sizes = 0;
    LUTD_NO_UNROLL
    for (uint32_t position = positions.first; position < positions.end; ++position) {
      const Input input{indices_[position], weights_[position]};
      if (IsLeftOut(input)) continue;
      const auto weight = DecodeReal<double>(weights_.type, input.weight);
      total += weight;
      sizes += std::fabs(weight);
    }
    // Weights cancel if a float would keep only the noise of their total.
    if (std::isinf(total) || std::fabs(total) < sizes * 0x1p-23) {
      Note(kFirstBagWithoutMean + bag);
    }
    return total == 0 ? 1 : total;
  }

  LUTD_DEVICE Partial Empty() const {
    Partial partial;
    partial.Reset(lookup_.pool.reduce);
    return partial;
  }

  // Does in turn the work of the threads that share each segment in a staged pool.
  LUTD_DEVICE Partial PoolInSegments(Positions bag) {
    const Reduce reduce = lookup_.pool.reduce;
    const uint32_t length = SegmentLength(descriptor_);
    const uint32_t pack = column_ / (PackElements(descriptor_) * descriptor_.element.size_bytes);
    const uint32_t most_ways =
        SharingWays(PacksInTile(descriptor_, pack - pack % kStagedPoolSlices));
    Partial whole = Empty();
    LUTD_NO_UNROLL
    for (; block_.AnyLane(bag.size() != 0); bag.first = bag.Part(bag.first, length).end) {
      const Positions segment = bag.Part(bag.first, length);
      const uint32_t ways = segment.size() <= kPoolChunk ? 1 : most_ways;
      Partial all = Empty();
      LUTD_NO_UNROLL
      for (uint32_t way = 0; block_.AnyLane(way < ways); ++way) {
        all.Merge(reduce, PoolWay(way, ways, way < ways ? segment : Positions{}));
      }
      whole.Merge(reduce, all);
    }
    return whole;
  }

  LUTD_DEVICE Partial PoolWay(uint32_t way, uint32_t ways, Positions segment) {
    Partial own = Empty();
    LUTD_NO_UNROLL
    for (uint32_t first = segment.first; block_.AnyLane(first < segment.end); first += kPoolChunk) {
      own.Merge(lookup_.pool.reduce,
                PoolEvery<kLongBatch>(ways, segment.Part(first + way, kPoolChunk - way)));
    }
    return own;
  }

  // Each lane's next index and weight travel while the team adds up the rows before them. A team
  // whose bag has ended goes on with the rest of its warp, and adds nothing.
  template <uint32_t kRows>
  LUTD_DEVICE Partial PoolEvery(uint32_t step, Positions positions) {
    const auto fetch = [&](uint32_t at) {
      if (at >= positions.end) return Input{};
      return Input{indices_[at], has_weights() ? weights_[at] : 0};
    };
    Partial partial = kHasOptions ? Empty() : Partial{};
    uint32_t own = positions.first + in_team_ * step;
    Input coming = fetch(own);
    Term term;
    uint32_t own_rows = 0;
    uint32_t terms_left = 0;  // In the team's lanes.
    LUTD_NO_UNROLL
    for (; block_.AnyLane(positions.first < positions.end); positions.first += kRows * step) {
      if (terms_left == 0) {
        term = own < positions.end ? TermOf(own, coming) : Term{};
        own_rows += term.place != kNowhere ? 1 : 0;
        terms_left = team_lanes_;
        own += team_lanes_ * step;
        coming = fetch(own);
      }
      // Most batches have a row in every place, and so need no tests.
      if (!kHasOptions && kRows == kShortBatch &&
          !block_.AnyLane(in_team_ < kRows && term.place == kNowhere)) {
        AddBatch<kRows, /*kIsFull=*/true>(partial, term);
      } else {
        AddBatch<kRows, /*kIsFull=*/false>(partial, term);
      }
      terms_left -= kRows;
    }
    if (lookup_.pool.reduce != Reduce::kSum) partial.set_rows(SumOfTeam(own_rows));
    return partial;
  }

  LUTD_DEVICE uint32_t SumOfTeam(uint32_t sum) const {
    LUTD_NO_UNROLL
    for (uint32_t distance = 1; distance < team_lanes_; distance *= 2) {
      sum += block_.FromTeam(sum, in_team_ + distance, team_lanes_);
    }
    return sum;
  }

  LUTD_DEVICE Term TermOf(uint32_t position, Input input) {
    if (input.index >= in_range_limit_) [[unlikely]] {
      if (!IsLeftOut(input)) Note(position);
      return {};
    }
    const Place place = input.index == padding_ ? kNowhere : source_.PlaceOf(input.index);
    if (!has_weights()) return {place};
    if (place == kNowhere || is_masked()) return {input.weight != 0 ? place : kNowhere};
    const auto weight = DecodeReal<double>(weights_.type, input.weight);
    return {place, static_cast<Real>(total_weight_ == 1 ? weight : weight / total_weight_)};
  }

  // Adds the terms of the team's first lanes, and moves the others up to take their place.
  template <uint32_t kRows, bool kIsFull>
  LUTD_DEVICE void AddBatch(Partial& partial, Term& own) const {
    std::array<Place, kRows> places;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kRows; ++i) places[i] = block_.FromTeam(own.place, i, team_lanes_);
    own.place = block_.FromTeam(own.place, in_team_ + kRows, team_lanes_);
    std::array<Raw, kRows> rows;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kRows; ++i) {
      rows[i] = !kIsFull && places[i] == kNowhere ? Raw{} : source_.Read(places[i]);
    }
    // Zeros change no sum, and the rows are counted apart.
    if (kHasOptions && lookup_.pool.reduce == Reduce::kMax) {
      LUTD_UNROLL
      for (uint32_t i = 0; i < kRows; ++i) {
        if (places[i] != kNowhere) partial.Add(Reduce::kMax, source_.Decode(rows[i]), /*weight=*/1);
      }
    } else if (kHasOptions && block_.AnyLane(is_weighted())) {
      LUTD_UNROLL
      for (uint32_t i = 0; i < kRows; ++i) {
        partial.Add(Reduce::kSum, source_.Decode(rows[i]),
                    block_.FromTeam(own.weight, i, team_lanes_));
      }
      own.weight = block_.FromTeam(own.weight, in_team_ + kRows, team_lanes_);
    } else {
      LUTD_UNROLL
      for (const Raw& row : rows) partial.Add(Reduce::kSum, source_.Decode(row), /*weight=*/1);
    }
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const DirectBags& bags_;
  const uint32_t team_lanes_;
  const uint32_t in_team_;
  const Source source_;
  const uint32_t column_;
  const DirectNumbers indices_;
  const DirectNumbers weights_;
  const uint64_t in_range_limit_;
  const uint64_t padding_;  // Or an index that is out of range.
  uint64_t first_bad_ = kNoBadIndex;
  double total_weight_ = 1;  // Of the present bag.
};

}  // namespace lutd::detail
