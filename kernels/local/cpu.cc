#include "kernels/local/cpu.h"

#include <algorithm>

#include "lutd/detail/arch/lone_thread.h"
#include "lutd/detail/gather/direct_gather.h"
#include "lutd/detail/gather/streamed_gather.h"
#include "lutd/detail/interp/general_interp.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::local {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

constexpr LoneThread kThread;

// To a CPU, all of memory is what shared memory is to an SM, so the table is whole "on chip".
TableRef<LoneThread> WholeRef(const TableDescriptor& table) {
  return {kThread,        table.master, /*window_offset=*/0, /*window_bytes=*/0, table.master,
          /*span_log2=*/0};
}

// Stops after the first tile that reports anything.
uint64_t ForEachTile(LocalWork& work, Strategy strategy, const auto& run_tile) {
  work.lookup.tiling = CutIntoTiles(work.table, work.lookup, strategy);
  uint64_t first_bad = kNoBadIndex;
  for (uint32_t tile = 0; tile < work.lookup.tiling.tiles && first_bad == kNoBadIndex; ++tile) {
    run_tile(TileRun{tile, 1, true}, first_bad);
  }
  return first_bad;
}

uint64_t Gather(LocalWork& work) {
  if (work.can_stream()) {
    return ForEachTile(work, Strategy::kStreamed, [&](const TileRun& run, uint64_t& first_bad) {
      StreamedGather(kThread, work.table, work.lookup, run, first_bad)
          .Run(WholeRef(work.table), /*is_whole=*/true);
    });
  }
  const uint32_t word_bytes = work.word_bytes();
  const uint32_t row_words = work.table.row_bytes / word_bytes;
  uint64_t first_bad = kNoBadIndex;
  for (uint32_t i = 0; i < work.lookup.count && first_bad == kNoBadIndex; ++i) {
    GatherDirectly(work.table, work.lookup, i, {0, row_words}, word_bytes, first_bad);
  }
  return first_bad;
}

template <class Partial>
uint64_t PoolBy(const LocalWork& work) {
  const MasterRef table{work.table.master};
  uint64_t first_bad = kNoBadIndex;
  for (uint32_t bag = 0; bag < work.lookup.count && first_bad == kNoBadIndex; ++bag) {
    for (uint32_t at = 0; at < work.table.row_bytes; at += sizeof(typename Partial::Columns)) {
      DirectPool<Partial, MasterRef>(work.table, work.lookup, work.bags, table, at, first_bad)
          .Run(bag);
    }
  }
  return first_bad;
}

// The more columns it takes at once, the less it spends on each index.
template <DType kDtype>
uint64_t PoolAs(const LocalWork& work) {
  constexpr uint32_t kPerVector = kVectorBytes / SizeOf(kDtype);
  if (work.word_bytes() != kVectorBytes) return PoolBy<PartialPool<kDtype, 1>>(work);
  return work.table.row_bytes % (4 * kVectorBytes) == 0
             ? PoolBy<PartialPool<kDtype, 4 * kPerVector>>(work)
             : PoolBy<PartialPool<kDtype, kPerVector>>(work);
}

uint64_t Pool(const LocalWork& work) {
  const DType dtype = work.table.element.dtype;
  if (dtype == DType::kFloat16) return PoolAs<DType::kFloat16>(work);
  if (dtype == DType::kBfloat16) return PoolAs<DType::kBfloat16>(work);
  return dtype == DType::kFloat32 ? PoolAs<DType::kFloat32>(work) : PoolAs<DType::kFloat64>(work);
}

uint64_t Interp(LocalWork& work) {
  const TableRef table = WholeRef(work.table);
  if (work.can_stream()) {
    return ForEachTile(work, Strategy::kStreamed, [&](const TileRun& run, uint64_t& first_bad) {
      Vector stage;
      StreamedInterp(kThread, work.table, work.lookup, run, reinterpret_cast<std::byte*>(&stage),
                     first_bad)
          .Run(table, /*is_whole=*/true);
    });
  }
  return ForEachTile(work, Strategy::kStaged, [&](const TileRun& run, uint64_t& first_bad) {
    first_bad =
        GeneralInterp(kThread, work.table, work.lookup, run, NoStage()).Run(table).first_bad;
  });
}

}  // namespace

uint64_t RunOnCpu(LocalWork work) {
  if (work.lookup.operation == Operation::kGather) return Gather(work);
  return work.lookup.operation == Operation::kPool ? Pool(work) : Interp(work);
}

}  // namespace lutd::local
