// Sums and means of short bags, from device memory to device memory.
//
// A thread takes one *slice* of a bag, and adds up the bag's rows in order, as a staged pool does.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/index_stream.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/pool/column_slice.h"
#include "lutd/detail/pool/partial_pool.h"
#include "lutd/detail/pool/staged_pool.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// The slices that a block works on at once: on a GPU, one for each thread.
inline constexpr uint32_t kStreamedPoolSlices = 512;
// The rows that a thread reads at once, if that many divide every bag.
inline constexpr uint32_t kPoolBatch = 8;

// At most: some loops take two vectors at a time.
constexpr uint32_t StreamedSlicesPerRow(const TableDescriptor& table) {
  const bool has_vectors = table.row_bytes % kVectorBytes == 0;
  return table.row_bytes / (has_vectors ? kVectorBytes : table.element.size_bytes);
}

template <class Block, class FirstBad>
class StreamedPool {
 public:
  LUTD_DEVICE StreamedPool(const Block& block, const TableDescriptor& descriptor,
                           const Lookup& lookup, const TileRun& run, FirstBad& first_bad)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        first_bag_(run.first * lookup.tiling.tile_size),
        bags_(std::min(run.count * lookup.tiling.tile_size, lookup.count - first_bag_)),
        first_(Start(0)),
        indices_(descriptor, lookup, first_, Start(bags_) - first_),
        has_weights_(lookup.pool.weights != nullptr),
        first_bad_(first_bad) {}

  LUTD_DEVICE uint32_t lookups() const { return indices_.count(); }

  LUTD_DEVICE void Run(TableRef<Block> table, bool is_whole) const {
    table.LimitPeers(table.span() / 2);
    const bool is_local = is_whole && table.span() == 1;
    if (is_local) {
      PoolFrom(table.share(), /*prefetch=*/true);
    } else if (!table.Holds(0U)) {
      PoolFrom(MasterRef{descriptor_.master}, /*prefetch=*/false);
    } else {
      PoolFrom(table, is_whole);
    }
  }

  // The same for a kernel that knows the dtype and where the table is.
  template <DType kDtype, class Table>
  LUTD_DEVICE void PoolAs(const Table& table, bool prefetch) const {
    constexpr uint32_t kPerVector = kVectorBytes / SizeOf(kDtype);
    // Reads of this SM's shared memory are so fast that instructions set the rate. A slice of two
    // vectors halves those spent on each index. That loop has no code for weights.
    if constexpr (std::is_same_v<Table, LocalRef>) {
      if (descriptor_.row_bytes % kStripeBytes == 0 && !has_weights_) {
        PoolAll<PartialPool<kDtype, 2 * kPerVector>>(table, prefetch);
        return;
      }
    }
    descriptor_.row_bytes % kVectorBytes == 0
        ? PoolAll<PartialPool<kDtype, kPerVector>>(table, prefetch)
        : PoolAll<PartialPool<kDtype, 1>>(table, prefetch);
  }

 private:
  static constexpr uint32_t kGroup = 4;
  using Batch = IndexStream::Batch<kPoolBatch>;

  // The bag of the run that a thread is at, and how many bags on its next one is.
  struct Walk {
    uint32_t bag;
    uint32_t step;
  };

  LUTD_DEVICE void PoolFrom(const auto& table, bool prefetch) const {
    const DType dtype = descriptor_.element.dtype;
    if (dtype == DType::kFloat16) {
      PoolAs<DType::kFloat16>(table, prefetch);
    } else if (dtype == DType::kBfloat16) {
      PoolAs<DType::kBfloat16>(table, prefetch);
    } else {
      PoolAs<DType::kFloat32>(table, prefetch);
    }
  }

  // A thread takes the same columns of every bag, so a few threads may be left idle.
  template <class Partial, class Table>
  LUTD_DEVICE void PoolAll(const Table& table, bool prefetch) const {
    const uint32_t slices = descriptor_.row_bytes / sizeof(typename Partial::Columns);
    for (uint32_t first = 0; first < kStreamedPoolSlices; first += Block::kThreads) {
      const uint32_t number = first + block_.thread();
      Walk walk{number / slices, kStreamedPoolSlices / slices};
      if (walk.bag >= walk.step) return;
      const ColumnSlice<Partial, Table> slice(table, descriptor_.row_bytes, number);
      PoolInBatches(walk, slice, prefetch && number % slices == 0);
      PoolSlowly(walk, slice);
    }
  }

  // Takes bags of one length that batches divide, and stops at one with an index out of range.
  template <class Slice>
  LUTD_DEVICE void PoolInBatches(Walk& walk, const Slice& slice, bool prefetch) const {
    const uint32_t length = lookup_.pool.bag_length;
    if (length == 0 || length % kPoolBatch != 0) return;
    // A table that is not on chip needs L2 for itself, so the indices are not kept there.
    const auto fetch = [&](uint32_t first) {
      return indices_.Fetch<kPoolBatch, kGroup, Slice::kIsInMaster>(
          std::min(first, indices_.count() - kPoolBatch), std::identity());
    };

    // Each batch of indices travels while the one before is added up.
    Batch coming = fetch(walk.bag * length);
    LUTD_NO_UNROLL
    for (; walk.bag < bags_; walk.bag += walk.step) {
      const uint32_t end = (walk.bag + 1) * length;
      const uint32_t next_bag = (walk.bag + walk.step) * length;
      if (prefetch) indices_.PrefetchIndices(next_bag + walk.step * length, length, 0, 1);
      typename Slice::Partial sum{};
      LUTD_NO_UNROLL
      for (uint32_t first = end - length; first < end; first += kPoolBatch) {
        const Batch rows = coming;
        if (!indices_.AllInRange(rows)) return;
        coming = fetch(first + kPoolBatch < end ? first + kPoolBatch : next_bag);
        AddBatch(sum, rows, slice, first_ + first);
      }
      slice.Store(lookup_.output, first_bag_ + walk.bag, sum.Finish(lookup_.pool.reduce));
    }
  }

  template <class Slice>
  LUTD_DEVICE void AddBatch(Slice::Partial& sum, const Batch& rows, const Slice& slice,
                            uint32_t position) const {
    const auto weights = Weights<Slice, kPoolBatch, kGroup>(position);
    std::array<typename Slice::Columns, kPoolBatch> columns;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoolBatch; ++i) columns[i] = slice.Load(rows[i]);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPoolBatch; ++i) sum.Add(Reduce::kSum, columns[i], weights[i]);
  }

  // `position` is a multiple of `kAtOnce`.
  template <class Slice, uint32_t kCount, uint32_t kAtOnce>
  LUTD_DEVICE std::array<float, kCount> Weights(uint32_t position) const {
    using Partial = Slice::Partial;
    using Group = Pack<typename Partial::Bits, kAtOnce>;
    std::array<float, kCount> weights;
    weights.fill(1);
    if (Slice::kParts == 1 && has_weights_) {
      LUTD_UNROLL
      for (uint32_t i = 0; i < kCount; i += kAtOnce) {
        const auto group =
            LoadGlobal<Group>(lookup_.pool.weights + (position + i) / kAtOnce * sizeof(Group));
        LUTD_UNROLL
        for (uint32_t j = 0; j < kAtOnce; ++j) weights[i + j] = Partial::ValueOf(group[j]);
      }
    }
    return weights;
  }

  // Takes any bags, one index at a time.
  template <class Slice>
  LUTD_DEVICE void PoolSlowly(Walk& walk, const Slice& slice) const {
    LUTD_NO_UNROLL
    for (; walk.bag < bags_; walk.bag += walk.step) {
      typename Slice::Partial sum{};
      LUTD_NO_UNROLL
      for (uint32_t position = Start(walk.bag), end = Start(walk.bag + 1); position < end;
           ++position) {
        const uint64_t index = LoadIndex(lookup_, position);
        if (indices_.IsInRange(index)) {
          sum.Add(Reduce::kSum, slice.Load(index), Weights<Slice, 1, 1>(position)[0]);
        } else if (!IsSkipped(lookup_, index)) {
          NoteBad(first_bad_, position);
        }
      }
      slice.Store(lookup_.output, first_bag_ + walk.bag, sum.Finish(lookup_.pool.reduce));
    }
  }

  // The position of the first index of the run's `bag`, which may be the one past its last.
  LUTD_DEVICE uint32_t Start(uint32_t bag) const {
    const PoolArgs& args = lookup_.pool;
    if (args.starts == nullptr) return (first_bag_ + bag) * args.bag_length;
    return LoadGlobal<uint32_t>(args.starts + (first_bag_ + bag) * sizeof(uint32_t));
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const uint32_t first_bag_;
  const uint32_t bags_;
  const uint32_t first_;
  const IndexStream indices_;
  const bool has_weights_;
  FirstBad& first_bad_;
};

}  // namespace lutd::detail
