// The columns that one thread of a direct pool takes of each row, and how it reads them.
//
// A *place* says where a row is, in as few bits as will do, since lanes pass places round. Reading
// gives a `Raw`, which is decoded only once the reads of the next rows are under way.
#pragma once

#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/pool/partial_pool.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/detail/table/row_decoder.h"

namespace lutd::detail {

// `Sum` is a PartialPool, whose columns divide a row. If those are one vector, the table must have
// under 2^32 - 1 vectors.
template <class Sum, class Table>
class PlainColumns {
 public:
  using Partial = Sum;
  using Columns = Partial::Columns;
  // As 16-bit numbers, a read that may be skipped would be taken apart at once, and so awaited.
  using Raw = std::conditional_t<sizeof(Columns) == kVectorBytes, Pack<uint32_t, 4>, Columns>;
  using Place = std::conditional_t<sizeof(Raw) == kVectorBytes, uint32_t, uint64_t>;

  // `table` holds rows, or slices of them, that are `pitch_bytes` apart. The thread's columns start
  // at byte `offset` of each.
  LUTD_DEVICE PlainColumns(const TableDescriptor& /*descriptor*/, const Table& table,
                           uint32_t pitch_bytes, uint32_t offset)
      : table_(table.From(offset)), pitch_bytes_(pitch_bytes) {}

  LUTD_DEVICE Place PlaceOf(uint64_t row) const {
    return static_cast<Place>(row) * (pitch_bytes_ / Place{sizeof(Raw)});
  }
  LUTD_DEVICE Raw Read(Place place) const { return table_.template Load<Raw>(place * sizeof(Raw)); }
  static LUTD_DEVICE Columns Decode(const Raw& raw) { return stdx::bit_cast<Columns>(raw); }

 private:
  Table table_;
  uint32_t pitch_bytes_;
};

// For an encoded table, of under 4 GiB if the decoder is for one encoding.
template <uint32_t kColumns, Encoding kEncoding, class Table>
class DecodedColumns {
 public:
  using Partial = PartialPool<DType::kFloat32, kColumns>;
  using Raw = Codes<kColumns>;
  using Place = std::conditional_t<kEncoding != Encoding::kNone, uint32_t, uint64_t>;

  // `offset` counts the bytes of floats.
  LUTD_DEVICE DecodedColumns(const TableDescriptor& descriptor, const Table& table,
                             uint32_t pitch_bytes, uint32_t offset)
      : table_(table), pitch_bytes_(pitch_bytes), decoder_(descriptor, offset / sizeof(float)) {}

  LUTD_DEVICE Place PlaceOf(uint64_t row) const { return static_cast<Place>(row) * pitch_bytes_; }
  LUTD_DEVICE Raw Read(Place place) const { return decoder_.Read(table_, place); }
  LUTD_DEVICE Partial::Columns Decode(const Raw& raw) const { return decoder_.Decode(raw); }

 private:
  Table table_;
  uint32_t pitch_bytes_;
  RowDecoder<kColumns, kEncoding> decoder_;
};

}  // namespace lutd::detail
