// Sums and means of short bags, from device memory to device memory.
//
// A thread takes one *slot* of a bag, and adds up the bag's rows in order, as a staged pool does.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/tile.h"
#include "lutd/detail/pool/partial_pool.h"
#include "lutd/detail/pool/pool_slot.h"
#include "lutd/detail/pool/staged_pool.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// On a GPU, one for each thread of a block.
inline constexpr uint32_t kSlotsAtOnce = 512;

constexpr bool CanStreamPool(const Job& job, uint64_t longest_bag) {
  const TableVersion& table = job.table;
  const bool has_vectors = table.row_bytes % kVectorBytes == 0;
  const uint32_t slots = table.row_bytes / (has_vectors ? kVectorBytes : table.element.size_bytes);
  return longest_bag <= kPoolChunk && slots <= kSlotsAtOnce && table.element.fits_float() &&
         job.pool.reduce != Reduce::kMax && job.pool.weight_type.dtype == table.element.dtype;
}

// A tile has whole bags, and reads about as many lines of the table as a gather's does, unless some
// blocks would then have none.
constexpr void CutIntoStreamedBags(Job& job, uint64_t indices) {
  constexpr uint64_t kTileLines = 32 * kKiB;
  const uint64_t lines_per_row = CeilDiv(job.table.row_bytes, kStripeBytes);
  const uint32_t bags = CeilDiv(kTileLines, lines_per_row * std::max(indices / job.count, 2UL));
  job.pool.bags_per_tile = std::min(bags, CeilDiv(job.count, kMaxBlocks));
  job.tiles = CeilDiv(job.count, job.pool.bags_per_tile);
  job.longest_run = kLongestStreamedRun;
}

template <class Block>
class StreamedPool {
 public:
  LUTD_DEVICE StreamedPool(const Block& block, const Job& job, const TileRun& run,
                           uint64_t& first_bad)
      : block_(block),
        job_(job),
        first_bag_(run.first * job.pool.bags_per_tile),
        bags_(std::min(run.count * job.pool.bags_per_tile, job.count - first_bag_)),
        first_(Start(0)),
        indices_(job, first_, Start(bags_) - first_),
        has_weights_(job.pool.weights != nullptr),
        first_bad_(first_bad) {}

  LUTD_DEVICE uint32_t lookups() const { return indices_.count(); }

  LUTD_DEVICE void Run(TableRef<Block> table, bool is_whole) const {
    table.LimitReach(table.span() / 2);
    const bool is_local = is_whole && table.span() == 1;
    is_local ? PoolFrom(table.share(), /*prefetch=*/true) : PoolFrom(table, is_whole);
  }

 private:
  static constexpr uint32_t kBatch = 8;
  static constexpr uint32_t kGroup = 4;
  using Batch = IndexStream::Batch<kBatch>;

  // A thread's way through the run's bags.
  struct Walk {
    uint32_t bag;
    uint32_t step;
  };

  LUTD_DEVICE void PoolFrom(const auto& table, bool prefetch) const {
    const DType dtype = job_.table.element.dtype;
    if (dtype == DType::kFloat16) {
      PoolAs<DType::kFloat16>(table, prefetch);
    } else if (dtype == DType::kBfloat16) {
      PoolAs<DType::kBfloat16>(table, prefetch);
    } else {
      PoolAs<DType::kFloat32>(table, prefetch);
    }
  }

  template <DType kDtype, class Table>
  LUTD_DEVICE void PoolAs(const Table& table, bool prefetch) const {
    constexpr uint32_t kPerVector = kVectorBytes / SizeOf(kDtype);
    // From this SM, instructions are the limit, and two vectors share those that an index costs.
    // Their loop has none for weights.
    if constexpr (std::is_same_v<Table, LocalRef>) {
      if (job_.table.row_bytes % kStripeBytes == 0 && !has_weights_) {
        PoolAll<PartialPool<kDtype, 2 * kPerVector>>(table, prefetch);
        return;
      }
    }
    job_.table.row_bytes % kVectorBytes == 0
        ? PoolAll<PartialPool<kDtype, kPerVector>>(table, prefetch)
        : PoolAll<PartialPool<kDtype, 1>>(table, prefetch);
  }

  // A thread keeps to its columns, so a few threads may have none.
  template <class Partial, class Table>
  LUTD_DEVICE void PoolAll(const Table& table, bool prefetch) const {
    const uint32_t slots = job_.table.row_bytes / sizeof(typename Partial::Columns);
    for (uint32_t first = 0; first < kSlotsAtOnce; first += Block::kThreads) {
      const uint32_t number = first + block_.thread();
      Walk walk{number / slots, kSlotsAtOnce / slots};
      if (walk.bag >= walk.step) return;
      const PoolSlot<Partial, Table> slot(table, job_.table.row_bytes, number);
      PoolInBatches(walk, slot, prefetch && number % slots == 0);
      PoolSlowly(walk, slot);
    }
  }

  // Takes bags of one length that batches divide, and stops at one whose indices are not all plain.
  template <class Slot>
  LUTD_DEVICE void PoolInBatches(Walk& walk, const Slot& slot, bool prefetch) const {
    const uint32_t length = job_.pool.bag_length;
    if (length == 0 || length % kBatch != 0) return;
    const auto fetch = [&](uint32_t first) {
      return indices_.Fetch<kBatch, kGroup, false>(std::min(first, indices_.count() - kBatch),
                                                   std::identity());
    };

    // Each batch of indices travels while the one before is added up.
    Batch coming = fetch(walk.bag * length);
    LUTD_NO_UNROLL
    for (; walk.bag < bags_; walk.bag += walk.step) {
      const uint32_t end = (walk.bag + 1) * length;
      const uint32_t next_bag = (walk.bag + walk.step) * length;
      if (prefetch) indices_.Expect(next_bag + walk.step * length, length, 0, 1);
      typename Slot::Partial sum{};
      LUTD_NO_UNROLL
      for (uint32_t first = end - length; first < end; first += kBatch) {
        const Batch rows = coming;
        if (!indices_.AllPlain(rows)) return;
        coming = fetch(first + kBatch < end ? first + kBatch : next_bag);
        AddBatch(sum, rows, slot, first_ + first);
      }
      slot.Store(job_.output, first_bag_ + walk.bag, sum.Finish(job_.pool.reduce));
    }
  }

  template <class Slot>
  LUTD_DEVICE void AddBatch(Slot::Partial& sum, const Batch& rows, const Slot& slot,
                            uint32_t position) const {
    const auto weights = Weights<Slot, kBatch, kGroup>(position);
    std::array<typename Slot::Columns, kBatch> columns;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) columns[i] = slot.Load(rows[i]);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) sum.Add(Reduce::kSum, columns[i], weights[i]);
  }

  // `position` is a multiple of `kAtOnce`.
  template <class Slot, uint32_t kCount, uint32_t kAtOnce>
  LUTD_DEVICE std::array<float, kCount> Weights(uint32_t position) const {
    using Partial = Slot::Partial;
    using Group = Pack<typename Partial::Bits, kAtOnce>;
    std::array<float, kCount> weights;
    weights.fill(1);
    if (Slot::kParts == 1 && has_weights_) {
      LUTD_UNROLL
      for (uint32_t i = 0; i < kCount; i += kAtOnce) {
        const auto group =
            LoadGlobal<Group>(job_.pool.weights + (position + i) / kAtOnce * sizeof(Group));
        LUTD_UNROLL
        for (uint32_t j = 0; j < kAtOnce; ++j) weights[i + j] = Partial::ValueOf(group[j]);
      }
    }
    return weights;
  }

  // Takes any bags, one index at a time.
  template <class Slot>
  LUTD_DEVICE void PoolSlowly(Walk& walk, const Slot& slot) const {
    LUTD_NO_UNROLL
    for (; walk.bag < bags_; walk.bag += walk.step) {
      typename Slot::Partial sum{};
      LUTD_NO_UNROLL
      for (uint32_t position = Start(walk.bag), end = Start(walk.bag + 1); position < end;
           ++position) {
        const uint64_t index = LoadBits(job_.input, job_.input_type, position);
        if (indices_.IsPlain(index)) {
          sum.Add(Reduce::kSum, slot.Load(index), Weights<Slot, 1, 1>(position)[0]);
        } else if (!IsSkipped(job_, index)) {
          AtomicMin(first_bad_, position);
        }
      }
      slot.Store(job_.output, first_bag_ + walk.bag, sum.Finish(job_.pool.reduce));
    }
  }

  // The position of the first index of the run's `bag`, which may be the one past its last.
  LUTD_DEVICE uint32_t Start(uint32_t bag) const {
    const PoolArgs& args = job_.pool;
    if (args.starts == nullptr) return (first_bag_ + bag) * args.bag_length;
    return LoadGlobal<uint32_t>(args.starts + (first_bag_ + bag) * sizeof(uint32_t));
  }

  const Block& block_;
  const Job& job_;
  const uint32_t first_bag_;
  const uint32_t bags_;
  const uint32_t first_;
  const IndexStream indices_;
  const bool has_weights_;
  uint64_t& first_bad_;
};

}  // namespace lutd::detail
