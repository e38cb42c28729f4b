// The pool, one tile at a time.
//
// A tile is a run of bags and a run of their columns. A thread takes one *slot*: a pack of a few
// columns of one bag. Indices are staged a chunk at a time, so the tile goes through its bags in
// groups that fill a chunk. A bag longer than that is a group on its own, which threads share.
// The order of a sum therefore depends on its own bag alone, however a batch is cut.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/pulse.h"
#include "lutd/detail/lookup/tile.h"
#include "lutd/detail/pool/partial_pool.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/numbers.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

inline constexpr uint32_t kPoolChunk = 384;
inline constexpr uint32_t kPoolSlots = 384;

// A pack has as many elements as make one vector of sums, or one if that does not divide a row.
constexpr uint32_t WidePack(DType dtype) { return dtype == DType::kFloat64 ? 2 : 4; }
constexpr uint32_t PackElements(const TableVersion& table) {
  const uint32_t wide = WidePack(table.element.dtype);
  return table.row_bytes % (wide * table.element.size_bytes) == 0 ? wide : 1;
}

constexpr uint32_t PacksPerRow(const TableVersion& table) {
  return table.row_bytes / (PackElements(table) * table.element.size_bytes);
}

// Gives each tile about a chunk of indices.
constexpr void CutIntoBags(Job& job, uint64_t indices) {
  const uint32_t packs = PacksPerRow(job.table);
  const uint64_t bags = std::min<uint64_t>(
      uint64_t{kPoolChunk} * job.count / std::max<uint64_t>(indices, 1), kPoolSlots / packs);
  job.pool.bags_per_tile = std::max<uint64_t>(bags, 1);
  job.tiles = CeilDiv(job.count, job.pool.bags_per_tile) * CeilDiv(packs, kPoolSlots);
}

constexpr bool IsSkipped(const Job& job, uint64_t index_bits) {
  return job.pool.skip_negative && IndexValue(index_bits, job.input_type).negative;
}

template <class Block>
class PoolTile {
 public:
  LUTD_DEVICE PoolTile(const Block& block, const Job& job, const TileRun& run, std::byte* stage,
                       const Pulse& pulse)
      : block_(block),
        job_(job),
        pulse_(pulse),
        stage_(stage),
        first_pack_(run.first % CeilDiv(PacksPerRow(job.table), kPoolSlots) * kPoolSlots),
        packs_(std::min(PacksPerRow(job.table) - first_pack_, uint32_t{kPoolSlots})),
        first_bag_(run.first / CeilDiv(PacksPerRow(job.table), kPoolSlots) *
                   job.pool.bags_per_tile),
        bags_(std::min(job.pool.bags_per_tile, job.count - first_bag_)),
        starts_(StageIfGiven(2 * kRunBytes, job.pool.starts, NumberType::Of(DType::kUint32),
                             first_bag_, bags_ + 1)) {}

  LUTD_DEVICE TileOutcome Run(const TableRef<Block>& table) {
    AwaitFetch(block_);
    const DType dtype = job_.table.element.dtype;
    if (dtype == DType::kFloat16) {
      PoolAs<DType::kFloat16>(table);
    } else if (dtype == DType::kBfloat16) {
      PoolAs<DType::kBfloat16>(table);
    } else if (dtype == DType::kFloat32) {
      PoolAs<DType::kFloat32>(table);
    } else {
      PoolAs<DType::kFloat64>(table);
    }
    return {first_pack_ == 0 ? Start(bags_) - Start(0) : 0, first_bad_};
  }

 private:
  // The stage holds a chunk's indices, its weights, and the bags' starts. The threads that share a
  // long bag leave their partial results where the first two were.
  static constexpr uint32_t kRunBytes = StagedRun::RoomFor(kPoolChunk * sizeof(uint64_t));
  static constexpr uint32_t kSharingSlots = 256;
  static_assert(2 * kRunBytes + StagedRun::RoomFor((kPoolSlots + 1) * 4) <= kStageBytes);

  template <class Partial>
  using OwnSlots = std::array<Partial, CeilDiv(kPoolSlots, Block::kThreads)>;

  // Bags from `bag` on. Each is dealt out to `ways` slots for each pack.
  struct Group {
    uint32_t bag;
    uint32_t bags;
    uint32_t ways;
  };

  template <DType kDtype>
  LUTD_DEVICE void PoolAs(const TableRef<Block>& table) {
    constexpr uint32_t kWide = WidePack(kDtype);
    PackElements(job_.table) == kWide ? PoolAll<PartialPool<kDtype, kWide>>(table)
                                      : PoolAll<PartialPool<kDtype, 1>>(table);
  }

  template <class Partial>
  LUTD_DEVICE void PoolAll(const TableRef<Block>& table) {
    for (uint32_t bag = 0; bag < bags_;) {
      const Group group = GroupAt(bag);
      PoolGroup<Partial>(table, group);
      bag += group.bags;
    }
  }

  LUTD_DEVICE Group GroupAt(uint32_t bag) const {
    const auto fit = [&](uint32_t bags) { return Start(bag + bags) - Start(bag) <= kPoolChunk; };
    if (!fit(1)) return {bag, 1, std::max(kSharingSlots / packs_, 1U)};
    uint32_t bags = 1;
    for (uint32_t step = stdx::bit_floor(bags_ - bag); step != 0; step /= 2) {
      if (bag + bags + step <= bags_ && fit(bags + step)) bags += step;
    }
    return {bag, bags, 1};
  }

  template <class Partial>
  LUTD_DEVICE void PoolGroup(const TableRef<Block>& table, const Group& group) {
    const Reduce reduce = job_.pool.reduce;
    OwnSlots<Partial> partials{};  // Left unset, they would hold registers for the kernel's life.
    const auto for_slots = [&](uint32_t slots, const auto& visit) {
      for (uint32_t own = 0; own < partials.size(); ++own) {
        const uint32_t slot = block_.thread() + own * Block::kThreads;
        if (slot >= slots) break;
        visit(slot, partials[own]);
      }
    };
    const uint32_t slots = group.bags * group.ways * packs_;
    for_slots(slots, [&](uint32_t /*slot*/, Partial& partial) { partial.Reset(reduce); });

    const uint32_t end = Start(group.bag + group.bags);
    for (uint32_t first = Start(group.bag); first < end; first += kPoolChunk) {
      const uint32_t count = std::min(end - first, uint32_t{kPoolChunk});
      if (first + count != end && block_.thread() == 0) pulse_.Beat(end - first);
      const Chunk chunk = StageChunk(first, count);
      for_slots(slots, [&](uint32_t slot, Partial& partial) {
        partial.Merge(reduce, PoolChunk<Partial>(table, group, chunk, slot));
      });
    }

    if (group.ways > 1) {
      static_assert(kSharingSlots * sizeof(Partial) <= size_t{2} * kRunBytes);
      const auto place = [&](uint32_t slot) { return stage_ + slot * sizeof(Partial); };
      block_.Sync();
      for_slots(slots, [&](uint32_t slot, Partial& partial) { StoreAs(place(slot), partial); });
      block_.Sync();
      for_slots(packs_, [&](uint32_t pack, Partial& partial) {
        LUTD_NO_UNROLL
        for (uint32_t slot = pack + packs_; slot < slots; slot += packs_) {
          partial.Merge(reduce, LoadAs<Partial>(place(slot)));
        }
      });
    }
    for_slots(group.bags * packs_, [&](uint32_t slot, Partial& partial) {
      const uint64_t bag = first_bag_ + group.bag + slot / packs_;
      StoreAs(job_.output + Offset<Partial>(bag, slot), partial.Finish(reduce));
    });
  }

  struct Chunk {
    uint32_t first;
    uint32_t count;
    StagedRun indices;
    StagedRun weights;
  };

  LUTD_DEVICE Chunk StageChunk(uint32_t first, uint32_t count) const {
    block_.Sync();  // Every thread is done with the previous chunk.
    const Chunk chunk{
        first, count, StagedRun(block_, stage_, job_.input, job_.input_type, first, count),
        StageIfGiven(kRunBytes, job_.pool.weights, job_.pool.weight_type, first, count)};
    AwaitFetch(block_);
    return chunk;
  }

  // Each chunk starts from nothing, or a long sum would grow until its terms were lost in rounding.
  template <class Partial>
  LUTD_DEVICE Partial PoolChunk(const TableRef<Block>& table, const Group& group,
                                const Chunk& chunk, uint32_t slot) {
    using Real = typename Partial::Real;
    const PoolArgs& args = job_.pool;
    Partial partial{};
    partial.Reset(args.reduce);
    const uint64_t plain_limit = PlainLimit(job_.input_type, job_.table.rows);
    const uint32_t bag = group.bag + slot / packs_ / group.ways;
    const uint32_t way = slot / packs_ % group.ways;
    const uint32_t end = std::min(Start(bag + 1) - chunk.first, chunk.count);
    LUTD_NO_UNROLL
    for (uint32_t i = std::max(Start(bag), chunk.first) - chunk.first + way; i < end;
         i += group.ways) {
      const uint64_t row = chunk.indices[i];
      if (row < plain_limit) {
        const Real weight =
            args.weights != nullptr ? Decode<Real>(args.weight_type, chunk.weights[i]) : 1;
        partial.Add(args.reduce,
                    table.template Load<typename Partial::Columns>(Offset<Partial>(row, slot)),
                    weight);
      } else if (!IsSkipped(job_, row)) {
        first_bad_ = std::min<uint64_t>(first_bad_, chunk.first + i);
      }
    }
    return partial;
  }

  // Of the slot's pack, in a row of the table or of the output.
  template <class Partial>
  LUTD_DEVICE uint64_t Offset(uint64_t row, uint32_t slot) const {
    return row * job_.table.row_bytes +
           (first_pack_ + slot % packs_) * sizeof(typename Partial::Columns);
  }

  // The position of the first index of the tile's `bag`, which may be the one past its last.
  LUTD_DEVICE uint32_t Start(uint32_t bag) const {
    if (job_.pool.starts != nullptr) return starts_[bag];
    return (first_bag_ + bag) * job_.pool.bag_length;
  }

  LUTD_DEVICE StagedRun StageIfGiven(uint32_t at, const std::byte* array, NumberType type,
                                     uint32_t first, uint32_t count) const {
    if (array == nullptr) first = count = 0;
    return {block_, stage_ + at, array, type, first, count};
  }

  const Block& block_;
  const Job& job_;
  const Pulse& pulse_;
  std::byte* const stage_;
  const uint32_t first_pack_;
  const uint32_t packs_;
  const uint32_t first_bag_;
  const uint32_t bags_;
  const StagedRun starts_;
  uint64_t first_bad_ = Completion::kNoBadIndex;
};

}  // namespace lutd::detail
