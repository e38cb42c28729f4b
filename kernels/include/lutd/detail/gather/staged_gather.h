// The gather, one tile at a time.
//
// The block stages the tile's indices in shared memory, in one trip over the bus. Each thread then
// builds whole vectors of output out of the widest words that divide a row.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/staged_input.h"
#include "lutd/detail/table/row_decoder.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

template <class Block>
class StagedGather {
 public:
  LUTD_DEVICE StagedGather(const Block& block, const TableDescriptor& descriptor,
                           const Lookup& lookup, const TileRun& run, Stage stage)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        extent_(lookup, run),
        indices_(stage.Fetch(block, lookup, extent_, 1)),
        in_range_limit_(InRangeLimit(lookup.input_type, descriptor.rows)) {}

  LUTD_DEVICE TileOutcome Run(const TableRef<Block>& table) {
    const uint32_t row_bytes = descriptor_.row_bytes;
    if (row_bytes == 0) {
      AwaitFetch(block_);
      for (uint32_t i = block_.thread(); i < extent_.items; i += Block::kThreads) Rows<1>({i});
    } else if (descriptor_.is_encoded()) {
      row_bytes % kVectorBytes == 0 ? DecodeRows<4>(table) : DecodeRows<1>(table);
    } else {
      WithWord(WordBytes(row_bytes), [&]<class Word>(Word /*type*/) { CopyRows<Word>(table); });
    }
    if (first_bad_ == kNone) return {extent_.lookups()};
    return {extent_.lookups(), extent_.first_item + first_bad_};
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  template <class Word>
  LUTD_DEVICE void CopyRows(const TableRef<Block>& table) {
    constexpr uint32_t kWords = kVectorBytes / sizeof(Word);
    constexpr uint32_t kAtOnce = std::min(kWords, 4U);
    const Tiling tiling = lookup_.tiling;
    std::byte* const output = lookup_.output + extent_.offset;
    AwaitFetch(block_);

    LUTD_NO_UNROLL
    for (uint32_t at = block_.thread() * kVectorBytes; at < extent_.size_bytes;
         at += Block::kThreads * kVectorBytes) {
      std::array<std::array<Word, kAtOnce>, kWords / kAtOnce> parts;
      LUTD_UNROLL
      for (uint32_t i = 0; i < parts.size(); ++i) {
        parts[i] = ReadWords<Word, kAtOnce>(table, tiling, at + i * sizeof parts[i]);
      }
      Vector vector;
      std::memcpy(&vector, parts.data(), kVectorBytes);
      StoreAs(output + at, vector);
    }
  }

  template <uint32_t kColumns>
  LUTD_DEVICE void DecodeRows(const TableRef<Block>& table) {
    using Floats = RowDecoder<kColumns>::Floats;
    constexpr uint32_t kFloatsBytes = sizeof(Floats);
    const Tiling tiling = lookup_.tiling;
    AwaitFetch(block_);

    LUTD_NO_UNROLL
    for (uint32_t at = block_.thread() * kFloatsBytes; at < extent_.size_bytes;
         at += Block::kThreads * kFloatsBytes) {
      const uint32_t byte = extent_.skip_bytes + at;
      const uint32_t position = tiling.rows_per_byte.Times(byte);
      const RowDecoder<kColumns> decoder(descriptor_,
                                         (byte - position * tiling.row_bytes) / sizeof(float));
      const uint64_t row = Rows<1>({position})[0];
      StoreAs(
          lookup_.output + extent_.offset + at,
          row == kZeroRow ? Floats{} : decoder.Load(table, row * descriptor_.encoded_row_bytes));
    }
  }

  // The words from byte `at` of the tile. Each step is taken for all of them before the next, so
  // that their loads overlap.
  template <class Word, uint32_t kCount>
  LUTD_DEVICE std::array<Word, kCount> ReadWords(const TableRef<Block>& table, const Tiling& tiling,
                                                 uint32_t at) {
    std::array<uint32_t, kCount> positions;
    std::array<uint32_t, kCount> columns;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      const uint32_t byte = extent_.skip_bytes + at + i * sizeof(Word);
      positions[i] = tiling.rows_per_byte.Times(byte);
      columns[i] = byte - positions[i] * tiling.row_bytes;
    }
    const std::array<uint64_t, kCount> rows = Rows<kCount>(positions);

    std::array<Word, kCount> words{};
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      if (rows[i] == kZeroRow) continue;
      words[i] = table.template Load<Word>(rows[i] * tiling.row_bytes + columns[i]);
    }
    return words;
  }

  // The rows that the tile's indices at these positions select, with `kZeroRow` for a bad one.
  // Positions past the end, which only padding has, stand for the last.
  template <uint32_t kCount>
  LUTD_DEVICE std::array<uint64_t, kCount> Rows(std::array<uint32_t, kCount> positions) {
    std::array<uint64_t, kCount> rows;
    bool all_in_range = true;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      positions[i] = std::min(positions[i], extent_.items - 1);
      rows[i] = indices_[positions[i]];
      all_in_range &= rows[i] < in_range_limit_;
    }
    if (all_in_range) return rows;

    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      if (rows[i] < in_range_limit_) continue;
      rows[i] =
          RowForOutOfRange(rows[i], lookup_.input_type, descriptor_.rows, lookup_.gather.mode);
      if (rows[i] != kBadRow) continue;
      first_bad_ = std::min(first_bad_, positions[i]);
      rows[i] = kZeroRow;
    }
    return rows;
  }

  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const RunExtent extent_;
  const StagedNumbers indices_;
  const uint64_t in_range_limit_;
  uint32_t first_bad_ = kNone;
};

}  // namespace lutd::detail
