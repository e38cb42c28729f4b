// Sums and means of short bags, from device memory to device memory.
//
// A thread takes one *slot*: a vector of columns of one bag, or one column if vectors do not divide
// a row. It adds up the bag's rows in order, as a staged pool does.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "kernels/index_stream.h"
#include "kernels/indices.h"
#include "kernels/job.h"
#include "kernels/partial_pool.h"
#include "kernels/pool.h"
#include "kernels/portable.h"
#include "kernels/table_ref.h"
#include "kernels/tile.h"

namespace lutd {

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
    uint32_t column;  // In bytes.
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

  template <DType kDtype>
  LUTD_DEVICE void PoolAs(const auto& table, bool prefetch) const {
    job_.table.row_bytes % kVectorBytes == 0
        ? PoolAll<PartialPool<kDtype, kVectorBytes / SizeOf(kDtype)>>(table, prefetch)
        : PoolAll<PartialPool<kDtype, 1>>(table, prefetch);
  }

  // A thread keeps to its columns, so a few threads may have none.
  template <class Partial>
  LUTD_DEVICE void PoolAll(const auto& table, bool prefetch) const {
    constexpr uint32_t kSlotBytes = sizeof(typename Partial::Columns);
    const uint32_t slots = job_.table.row_bytes / kSlotBytes;
    LUTD_NO_UNROLL
    for (uint32_t slot = block_.thread(); slot < kSlotsAtOnce; slot += Block::kThreads) {
      Walk walk{slot / slots, kSlotsAtOnce / slots, slot % slots * kSlotBytes};
      if (walk.bag >= walk.step) return;
      const auto load = [part = table.From(walk.column),
                         row_bytes = job_.table.row_bytes](uint32_t row) {
        return part.template Load<typename Partial::Columns>(row * row_bytes);
      };
      PoolInBatches<Partial>(walk, load, prefetch && walk.column == 0);
      PoolSlowly<Partial>(walk, load);
    }
  }

  // Takes bags of one length that batches divide, and stops at one whose indices are not all plain.
  template <class Partial>
  LUTD_DEVICE void PoolInBatches(Walk& walk, const auto& load, bool prefetch) const {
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
      Partial sum{};
      LUTD_NO_UNROLL
      for (uint32_t first = end - length; first < end; first += kBatch) {
        const Batch rows = coming;
        if (!indices_.AllPlain(rows)) return;
        coming = fetch(first + kBatch < end ? first + kBatch : next_bag);
        AddBatch(sum, rows, load, first_ + first);
      }
      Write(walk, sum);
    }
  }

  template <class Partial>
  LUTD_DEVICE void AddBatch(Partial& sum, const Batch& rows, const auto& load,
                            uint32_t position) const {
    const auto weights = Weights<Partial, kBatch, kGroup>(position);
    std::array<typename Partial::Columns, kBatch> columns;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) columns[i] = load(rows[i]);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) sum.Add(Reduce::kSum, columns[i], weights[i]);
  }

  // `position` is a multiple of `kAtOnce`.
  template <class Partial, uint32_t kCount, uint32_t kAtOnce>
  LUTD_DEVICE std::array<float, kCount> Weights(uint32_t position) const {
    using Group = Pack<typename Partial::Bits, kAtOnce>;
    std::array<float, kCount> weights;
    weights.fill(1);
    if (!has_weights_) return weights;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; i += kAtOnce) {
      const auto group =
          LoadGlobal<Group>(job_.pool.weights + (position + i) / kAtOnce * sizeof(Group));
      LUTD_UNROLL
      for (uint32_t j = 0; j < kAtOnce; ++j) weights[i + j] = Partial::ValueOf(group[j]);
    }
    return weights;
  }

  // Takes any bags, one index at a time.
  template <class Partial>
  LUTD_DEVICE void PoolSlowly(Walk& walk, const auto& load) const {
    LUTD_NO_UNROLL
    for (; walk.bag < bags_; walk.bag += walk.step) {
      Partial sum{};
      LUTD_NO_UNROLL
      for (uint32_t position = Start(walk.bag), end = Start(walk.bag + 1); position < end;
           ++position) {
        const uint64_t index = LoadBits(job_.input, job_.input_type, position);
        if (indices_.IsPlain(index)) {
          sum.Add(Reduce::kSum, load(index), Weights<Partial, 1, 1>(position)[0]);
        } else if (!IsSkipped(job_, index)) {
          AtomicMin(first_bad_, position);
        }
      }
      Write(walk, sum);
    }
  }

  LUTD_DEVICE void Write(const Walk& walk, const auto& sum) const {
    StoreOnce(job_.output + (uint64_t{first_bag_ + walk.bag} * job_.table.row_bytes + walk.column),
              sum.Finish(job_.pool.reduce));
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

}  // namespace lutd
