// A table with a copy for each bank of shared memory, in which reads of whole rows do not conflict.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/sizes.h"

namespace lutd::detail {

// All banks together: 32 of 4 bytes.
inline constexpr uint32_t kBanksBytes = 128;

// A row's copies lie side by side, and thread t reads copy `t % copies`.
//
// The banks serve as many lanes at a time as they hold words. If a copy takes an odd number of
// words, then each of those lanes finds a given word of its row in banks of its own.
struct BankLayout {
  constexpr BankLayout(uint32_t row_bytes, uint32_t row_alignment)
      : copies(kBanksBytes / std::max({WordBytes(row_bytes), row_alignment, 4U})),
        copy_bytes((CeilDiv(row_bytes, kBanksBytes / copies) | 1) * (kBanksBytes / copies)) {}

  constexpr uint32_t stride_bytes() const { return copies * copy_bytes; }

  uint32_t copies;
  uint32_t copy_bytes;
};

// The whole block fills `to` with copies of the table's rows.
template <class Row, class Block>
LUTD_DEVICE void LoadPerBank(const Block& block, std::byte* to, const std::byte* table,
                             uint32_t rows) {
  using Word = WordOf<sizeof(Row)>;
  constexpr BankLayout kLayout(sizeof(Row), alignof(Row));
  constexpr uint32_t kWords = sizeof(Row) / sizeof(Word);
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
  for (uint32_t i = block.thread(); i < rows * kLayout.copies * kWords; i += block.threads()) {
    const uint32_t copy = i / kWords;
    const uint32_t column = i % kWords * sizeof(Word);
    StoreAs(to + (copy * kLayout.copy_bytes + column),
            LoadAs<Word>(table + copy / kLayout.copies * sizeof(Row) + column));
  }
}

}  // namespace lutd::detail
