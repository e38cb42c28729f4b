// The columns of a bag that one thread of a streamed pool takes: two vectors, one, or a single
// column if vectors do not divide a row.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// `Sum` is a PartialPool.
template <class Sum, class Table>
class ColumnSlice {
 public:
  using Partial = Sum;
  using Columns = Partial::Columns;
  static constexpr uint32_t kParts = CeilDiv<uint32_t>(sizeof(Columns), kVectorBytes);
  static constexpr bool kIsInMaster = std::is_same_v<Table, MasterRef>;

  // Slices are numbered on from one bag to the next. A slice's two vectors lie half a row apart.
  // Neighbouring bags begin with different halves, so that their threads read different banks.
  LUTD_DEVICE ColumnSlice(const Table& table, uint32_t row_bytes, uint32_t number)
      : row_bytes_(row_bytes),
        offsets_{number * kPartBytes % row_bytes,
                 (number * kPartBytes + row_bytes / 2) % row_bytes},
        tables_{table.From(offsets_[0]), table.From(offsets_[1])} {}

  LUTD_DEVICE Columns Load(uint32_t row) const {
    Parts parts;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kParts; ++i) {
      parts[i] = tables_[i].template Load<Part>(row * row_bytes_);
    }
    return stdx::bit_cast<Columns>(parts);
  }

  LUTD_DEVICE void Store(std::byte* output, uint64_t bag, Columns columns) const {
    const auto parts = stdx::bit_cast<Parts>(columns);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kParts; ++i) {
      StoreOnce(output + bag * row_bytes_ + offsets_[i], parts[i]);
    }
  }

 private:
  static constexpr uint32_t kPartBytes = sizeof(Columns) / kParts;
  using Part = Pack<typename Partial::Bits, kPartBytes / sizeof(typename Partial::Bits)>;
  using Parts = std::array<Part, kParts>;

  uint32_t row_bytes_;
  std::array<uint32_t, 2> offsets_;
  std::array<Table, 2> tables_;
};

}  // namespace lutd::detail
