#include "kernels/local/cpu.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "lutd/detail/arch/lone_thread.h"
#include "lutd/detail/interp/general_interp.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/keys/find.h"
#include "lutd/detail/table/row_decoder.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::local {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

constexpr LoneThread kThread;

template <uint32_t kColumns>
void DecodeRow(const TableDescriptor& table, uint64_t row, std::byte* to) {
  for (uint32_t column = 0; column < table.row_bytes / sizeof(float); column += kColumns) {
    const auto floats = RowDecoder<kColumns>(table, column)
                            .Load(MasterRef{table.master}, row * table.encoded_row_bytes);
    std::memcpy(to + column * sizeof(float), &floats, sizeof floats);
  }
}

// A GPU's loops, which share a row among threads, would be several times slower than this.
// `kRowBytes` is 0 if the compiler is not told the size, or the rows are encoded.
template <class Index, size_t kRowBytes>
uint64_t CopyRows(const TableDescriptor table, const detail::Lookup lookup) {
  const size_t row_bytes = kRowBytes != 0 ? kRowBytes : table.row_bytes;
  const uint64_t in_range_limit = InRangeLimit(lookup.input_type, table.rows);
  for (size_t i = 0; i < lookup.count; ++i) {
    uint64_t row{LoadGlobal<Index>(lookup.input + i * sizeof(Index))};
    if (row >= in_range_limit) [[unlikely]] {
      row = RowForOutOfRange(row, lookup.input_type, table.rows, lookup.gather.mode);
      if (row == kBadRow) return i;
    }
    std::byte* const to = lookup.output + i * row_bytes;
    if (row == kZeroRow) {
      std::fill_n(to, row_bytes, std::byte{});
    } else if (kRowBytes == 0 && table.is_encoded()) {
      row_bytes % kVectorBytes == 0 ? DecodeRow<4>(table, row, to) : DecodeRow<1>(table, row, to);
    } else {
      std::copy_n(table.master + row * row_bytes, row_bytes, to);
    }
  }
  return kNoBadIndex;
}

uint64_t Gather(const LocalWork& work) {
  const uint32_t row_bytes = work.table.row_bytes;
  uint64_t first_bad = kNoBadIndex;
  WithUnsigned(work.lookup.input_type.size_bytes, [&]<class Index>(Index /*type*/) {
    if (row_bytes != 0 && row_bytes == WordBytes(row_bytes) && !work.table.is_encoded()) {
      WithWord(row_bytes,
               [&](auto row) { first_bad = CopyRows<Index, sizeof row>(work.table, work.lookup); });
    } else {
      first_bad = CopyRows<Index, 0>(work.table, work.lookup);
    }
  });
  return first_bad;
}

// Unless it is told to flatten this, the compiler leaves several calls for each index.
template <class Source>
[[gnu::flatten]] uint64_t PoolBy(const LocalWork work) {
  const MasterRef table{work.table.master};
  uint64_t first_bad = kNoBadIndex;
  for (uint32_t bag = 0; bag < work.lookup.count && first_bad > kBadOffsets; ++bag) {
    for (uint32_t at = 0; at < work.table.row_bytes;
         at += sizeof(typename Source::Partial::Columns)) {
      const Source source(work.table, table, work.table.stored_row_bytes(), at);
      DirectPool<LoneThread, Source, /*kHasOptions=*/true> pool(
          kThread, work.table, work.lookup, work.bags, /*team_lanes=*/1, source, at);
      const auto positions = pool.PositionsOf(bag);
      StoreAs(work.lookup.output + uint64_t{bag} * work.table.row_bytes + at,
              pool.AreShort(positions) ? pool.RunShort(positions) : pool.Run(bag, positions));
      first_bad = std::min(first_bad, pool.first_bad());
    }
  }
  return first_bad;
}

template <DType kDtype, uint32_t kColumns>
using Plain = PlainColumns<PartialPool<kDtype, kColumns>, MasterRef>;

// The more columns it takes at once, the less it spends on each index.
template <DType kDtype>
uint64_t PoolAs(const LocalWork& work) {
  constexpr uint32_t kPerVector = kVectorBytes / SizeOf(kDtype);
  if (!work.has_vectors()) return PoolBy<Plain<kDtype, 1>>(work);
  return work.table.row_bytes % (4 * kVectorBytes) == 0
             ? PoolBy<Plain<kDtype, 4 * kPerVector>>(work)
             : PoolBy<Plain<kDtype, kPerVector>>(work);
}

uint64_t Pool(const LocalWork& work) {
  if (work.has_wide_codes() && work.table.encoding == Encoding::kInt8) {
    return PoolBy<DecodedColumns<kWideColumns, Encoding::kInt8, MasterRef>>(work);
  }
  if (work.table.is_encoded()) {
    return work.has_vectors() ? PoolBy<DecodedColumns<4, Encoding::kNone, MasterRef>>(work)
                              : PoolBy<DecodedColumns<1, Encoding::kNone, MasterRef>>(work);
  }
  const DType dtype = work.table.element.dtype;
  if (dtype == DType::kFloat16) return PoolAs<DType::kFloat16>(work);
  if (dtype == DType::kBfloat16) return PoolAs<DType::kBfloat16>(work);
  return dtype == DType::kFloat32 ? PoolAs<DType::kFloat32>(work) : PoolAs<DType::kFloat64>(work);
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

uint64_t Interp(LocalWork& work) {
  // To a CPU, all of memory is what shared memory is to an SM, so the master is also the share.
  const TableRef table(kThread, work.table.master, /*window_offset=*/0, /*window_bytes=*/0,
                       work.table.master, /*span_log2=*/0);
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

uint64_t Find(const LocalWork& work) {
  // A batch is a run of its own, since a lone thread's keys are neighbours.
  using Batch = StreamedFind<LoneThread>;
  const MasterRef index{work.table.master};
  for (uint32_t first = 0; first < work.lookup.count; first += Batch::kKeysPerPass) {
    const Batch batch(kThread, work.table, work.lookup, first,
                      std::min(work.lookup.count - first, Batch::kKeysPerPass));
    batch.Find(index, index, [&](uint32_t at, const auto& numbers) { batch.Write(at, numbers); });
  }
  return kNoBadIndex;
}

uint64_t Run(LocalWork work) {
  if (work.lookup.operation == Operation::kGather) return Gather(work);
  if (work.lookup.operation == Operation::kFind) return Find(work);
  return work.lookup.operation == Operation::kPool ? Pool(work) : Interp(work);
}

}  // namespace

uint64_t RunOnCpu(const KeyedWork& keyed) {
  if (!keyed.keys) return Run(keyed.work);
  std::vector<int32_t> numbers(keyed.work.items());
  const auto [find, rest] =
      keyed.work.Steps(*keyed.keys, reinterpret_cast<std::byte*>(numbers.data()));
  Run(find);
  return Run(rest);
}

}  // namespace lutd::local
