// The pool, one tile at a time.
//
// A tile is a run of bags and a run of their columns. A thread takes one *slice*: a pack of a few
// columns of one bag. Indices are staged a chunk at a time, so the tile goes through its bags in
// groups that fill a chunk. A bag longer than that is a group on its own, which threads share. A
// segment of a bag is added up as a bag would be, and then joins the result of those before it.
// The order of a sum therefore depends on its own bag alone, however a batch is cut.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/staged_input.h"
#include "lutd/detail/pool/partial_pool.h"
#include "lutd/detail/pool/pool_tile.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/numbers.h"
#include "lutd/detail/table/row_decoder.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

template <class Block>
class StagedPool {
 public:
  LUTD_DEVICE StagedPool(const Block& block, const TableDescriptor& descriptor,
                         const Lookup& lookup, const TileRun& run, std::byte* stage)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        stage_(stage),
        first_pack_(run.first % ColumnTiles(descriptor) * kStagedPoolSlices),
        packs_(PacksInTile(descriptor, first_pack_)),
        bags_(BagsOf(lookup, run.first / ColumnTiles(descriptor))),
        starts_(StageStarts()) {}

  LUTD_DEVICE TileOutcome Run(const TableRef<Block>& table) {
    AwaitFetch(block_);
    const DType dtype = descriptor_.element.dtype;
    if (dtype == DType::kFloat16) {
      PoolAs<DType::kFloat16>(table);
    } else if (dtype == DType::kBfloat16) {
      PoolAs<DType::kBfloat16>(table);
    } else if (dtype == DType::kFloat32) {
      PoolAs<DType::kFloat32>(table);
    } else {
      PoolAs<DType::kFloat64>(table);
    }
    return {first_pack_ == 0 ? Start(bags_.count) - Start(0) : 0, first_bad_};
  }

 private:
  // The stage holds a chunk's indices, its weights, and the bags' starts. The threads that share a
  // long bag leave their partial results where the first two were.
  static constexpr uint32_t kRunBytes = StagedNumbers::BytesFor(kPoolChunk * sizeof(uint64_t));
  static_assert(2 * kRunBytes + StagedNumbers::BytesFor((kStagedPoolSlices + 1) * 4) <=
                kStageBytes);

  template <class Partial>
  using OwnSlices = std::array<Partial, CeilDiv(kStagedPoolSlices, Block::kThreads)>;

  struct Bags {
    uint32_t first;
    uint32_t count;
    const PoolTile* segment;  // Null if they are whole.
  };

  static LUTD_DEVICE Bags BagsOf(const Lookup& lookup, uint32_t entry) {
    if (lookup.tiling.listed == nullptr) {
      const uint32_t first = entry * lookup.tiling.tile_size;
      return {first, std::min(lookup.tiling.tile_size, lookup.count - first), nullptr};
    }
    const PoolTile& tile = lookup.tiling.listed[entry];
    return {tile.first_bag, tile.bags, tile.carry != nullptr ? &tile : nullptr};
  }

  // Bags from `bag` on. For each pack of a bag, `ways` threads share the bag's indices.
  struct Group {
    uint32_t bag;
    uint32_t bags;
    uint32_t ways;
  };

  template <DType kDtype>
  LUTD_DEVICE void PoolAs(const TableRef<Block>& table) {
    constexpr uint32_t kWide = WidePack(kDtype);
    PackElements(descriptor_) == kWide ? PoolAll<PartialPool<kDtype, kWide>>(table)
                                       : PoolAll<PartialPool<kDtype, 1>>(table);
  }

  template <class Partial>
  LUTD_DEVICE void PoolAll(const TableRef<Block>& table) {
    for (uint32_t bag = 0; bag < bags_.count;) {
      const Group group = GroupAt(bag);
      PoolGroup<Partial>(table, group);
      bag += group.bags;
    }
  }

  LUTD_DEVICE Group GroupAt(uint32_t bag) const {
    const auto fit = [&](uint32_t bags) { return Start(bag + bags) - Start(bag) <= kPoolChunk; };
    if (!fit(1)) return {bag, 1, SharingWays(packs_)};
    uint32_t bags = 1;
    for (uint32_t step = stdx::bit_floor(bags_.count - bag); step != 0; step /= 2) {
      if (bag + bags + step <= bags_.count && fit(bags + step)) bags += step;
    }
    return {bag, bags, 1};
  }

  template <class Partial>
  LUTD_DEVICE void PoolGroup(const TableRef<Block>& table, const Group& group) {
    const Reduce reduce = lookup_.pool.reduce;
    OwnSlices<Partial> partials{};  // Uninitialised, they would stay live throughout the kernel.
    const auto for_slices = [&](uint32_t slices, const auto& visit) {
      for (uint32_t own = 0; own < partials.size(); ++own) {
        const uint32_t slice = block_.thread() + own * Block::kThreads;
        if (slice >= slices) break;
        visit(slice, partials[own]);
      }
    };
    const uint32_t slices = group.bags * group.ways * packs_;
    for_slices(slices, [&](uint32_t /*slice*/, Partial& partial) { partial.Reset(reduce); });

    const uint32_t end = Start(group.bag + group.bags);
    for (uint32_t first = Start(group.bag); first < end; first += kPoolChunk) {
      const uint32_t count = std::min(end - first, uint32_t{kPoolChunk});
      const Chunk chunk = StageChunk(first, count);
      for_slices(slices, [&](uint32_t slice, Partial& partial) {
        partial.Merge(reduce, PoolChunk<Partial>(table, group, chunk, slice));
      });
    }

    if (group.ways > 1) {
      static_assert(kSharingSlices * sizeof(Partial) <= size_t{2} * kRunBytes);
      const auto place = [&](uint32_t slice) { return stage_ + slice * sizeof(Partial); };
      block_.Sync();
      for_slices(slices, [&](uint32_t slice, Partial& partial) { StoreAs(place(slice), partial); });
      block_.Sync();
      for_slices(packs_, [&](uint32_t pack, Partial& partial) {
        LUTD_NO_UNROLL
        for (uint32_t slice = pack + packs_; slice < slices; slice += packs_) {
          partial.Merge(reduce, LoadAs<Partial>(place(slice)));
        }
      });
    }
    for_slices(group.bags * packs_, [&](uint32_t slice, Partial& partial) {
      if (const PoolTile* const segment = bags_.segment) {
        std::byte* const carry = segment->carry + (first_pack_ + slice) * sizeof(Partial);
        if (!segment->starts_bag) partial.Merge(reduce, LoadAs<Partial>(carry));
        if (!segment->ends_bag) return StoreAs(carry, partial);
      }
      const uint64_t bag = bags_.first + group.bag + slice / packs_;
      StoreAs(lookup_.output + Offset<Partial>(bag, slice), partial.Finish(reduce));
    });
  }

  struct Chunk {
    uint32_t first;
    uint32_t count;
    StagedNumbers indices;
    StagedNumbers weights;
  };

  LUTD_DEVICE Chunk StageChunk(uint32_t first, uint32_t count) const {
    block_.Sync();  // Every thread is done with the previous chunk.
    const Chunk chunk{
        first, count,
        StagedNumbers(block_, stage_, lookup_.input, lookup_.input_type, first, count),
        StageIfGiven(kRunBytes, lookup_.pool.weights, lookup_.pool.weight_type, first, count)};
    AwaitFetch(block_);
    return chunk;
  }

  // Each chunk is added up on its own, or a long sum would grow until rounding lost its terms.
  template <class Partial>
  LUTD_DEVICE Partial PoolChunk(const TableRef<Block>& table, const Group& group,
                                const Chunk& chunk, uint32_t slice) {
    using Real = Partial::Real;
    const PoolArgs& args = lookup_.pool;
    Partial partial{};
    partial.Reset(args.reduce);
    const uint64_t in_range_limit = InRangeLimit(lookup_.input_type, descriptor_.rows);
    const uint32_t bag = group.bag + slice / packs_ / group.ways;
    const uint32_t way = slice / packs_ % group.ways;
    const uint32_t end = std::min(Start(bag + 1) - chunk.first, chunk.count);
    LUTD_NO_UNROLL
    for (uint32_t i = std::max(Start(bag), chunk.first) - chunk.first + way; i < end;
         i += group.ways) {
      const uint64_t row = chunk.indices[i];
      if (row < in_range_limit) {
        const Real weight =
            args.weights != nullptr ? Decode<Real>(args.weight_type, chunk.weights[i]) : 1;
        partial.Add(args.reduce, Load<Partial>(table, row, slice), weight);
      } else if (!IsSkipped(lookup_, row)) {
        first_bad_ = std::min<uint64_t>(first_bad_, chunk.first + i);
      }
    }
    return partial;
  }

  template <class Partial>
  LUTD_DEVICE Partial::Columns Load(const TableRef<Block>& table, uint64_t row,
                                    uint32_t slice) const {
    using Columns = Partial::Columns;
    if constexpr (sizeof(typename Partial::Bits) == sizeof(float)) {
      if (descriptor_.is_encoded()) {
        const RowDecoder<sizeof(Columns) / sizeof(float)> decoder(
            descriptor_, Offset<Partial>(0, slice) / sizeof(float));
        return decoder.Load(table, row * descriptor_.encoded_row_bytes);
      }
    }
    return table.template Load<Columns>(Offset<Partial>(row, slice));
  }

  // Of the slice's pack, in a row of the table or of the output.
  template <class Partial>
  LUTD_DEVICE uint64_t Offset(uint64_t row, uint32_t slice) const {
    return row * descriptor_.row_bytes +
           (first_pack_ + slice % packs_) * sizeof(typename Partial::Columns);
  }

  // The position of the first index of the tile's `bag`, which may be the one past its last.
  LUTD_DEVICE uint32_t Start(uint32_t bag) const {
    if (lookup_.pool.starts != nullptr || bags_.segment != nullptr) return starts_[bag];
    return (bags_.first + bag) * lookup_.pool.bag_length;
  }

  LUTD_DEVICE StagedNumbers StageStarts() const {
    const bool is_whole = bags_.segment == nullptr;
    return StageIfGiven(
        2 * kRunBytes,
        is_whole ? lookup_.pool.starts : reinterpret_cast<const std::byte*>(&bags_.segment->bounds),
        NumberType::Of(DType::kUint32), is_whole ? bags_.first : 0, bags_.count + 1);
  }

  LUTD_DEVICE StagedNumbers StageIfGiven(uint32_t at, const std::byte* array, NumberType type,
                                         uint32_t first, uint32_t count) const {
    if (array == nullptr) first = count = 0;
    return {block_, stage_ + at, array, type, first, count};
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  std::byte* const stage_;
  const uint32_t first_pack_;
  const uint32_t packs_;
  const Bags bags_;
  const StagedNumbers starts_;
  uint64_t first_bad_ = kNoBadIndex;
};

}  // namespace lutd::detail
