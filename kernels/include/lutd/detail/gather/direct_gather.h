// Any gather, on a user's own arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/lookup/direct_input.h"
#include "lutd/detail/lookup/indices.h"
#include "lutd/detail/lookup/lookup.h"

namespace lutd::detail {

struct WordRange {
  uint32_t first;
  uint32_t end;
};

// Copies some words of the row that the index at `position` selects. With none, it only checks it.
LUTD_DEVICE void GatherDirectly(const TableDescriptor& descriptor, const Lookup& lookup,
                                uint32_t position, WordRange words, uint32_t word_bytes,
                                uint64_t& first_bad) {
  uint64_t row = DirectNumbers{lookup.input, lookup.input_type}[position];
  if (row >= InRangeLimit(lookup.input_type, descriptor.rows)) {
    row = RowForOutOfRange(row, lookup.input_type, descriptor.rows, lookup.gather.mode);
    if (row == kBadRow) AtomicMin(first_bad, position);
  }
  const uint64_t row_bytes = descriptor.row_bytes;
  WithWord(word_bytes, [&]<class Word>(Word word) {
    for (size_t at = words.first * sizeof word; at < words.end * sizeof word; at += sizeof word) {
      if (row < kZeroRow) word = LoadGlobal<Word>(descriptor.master + row * row_bytes + at);
      StoreOnce(lookup.output + position * row_bytes + at, word);
    }
  });
}

}  // namespace lutd::detail
