// From rows that are stored in 8 or 4 bits to floats.
//
// Reading and decoding are separate steps, so that a thread can have several reads in flight.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/detail/table/numbers.h"

namespace lutd::detail {

// What a thread reads of a row. If it is all zeros, so are its values.
template <uint32_t kColumns>
struct Codes {
  Pack<uint32_t, CeilDiv(kColumns, 4U)> words;
  Pack<uint32_t, 2> trailer;  // The scale and the bias. Those of int4 share the first word.
};

// The columns that a decoder for one encoding takes.
inline constexpr uint32_t kWideColumns = 8;

// Takes the same `kColumns` neighbouring columns of any row. They divide a row, and the table is
// padded to whole words.
//
// With `kNone` for `kEncoding` it takes any encoding, and 1 or 4 columns. Otherwise it takes
// `kWideColumns`, which are then aligned, and has far fewer instructions.
template <uint32_t kColumns, Encoding kEncoding = Encoding::kNone>
class RowDecoder {
 public:
  using Raw = Codes<kColumns>;
  using Floats = Pack<uint32_t, kColumns>;  // Their bits.

  LUTD_DEVICE RowDecoder(const TableDescriptor& table, uint32_t first_column)
      : encoding_(table.encoding),
        codes_at_(encoding() == Encoding::kInt4 ? first_column / 2 : first_column),
        trailer_at_(table.encoded_row_bytes - (encoding() == Encoding::kInt4 ? 4 : 8)),
        is_odd_(kColumns == 1 && first_column % 2 != 0) {}

  // `row` is the offset of the row's first byte.
  LUTD_DEVICE Raw Read(const auto& table, auto row) const {
    Raw raw{};
    if constexpr (kEncoding == Encoding::kInt8) {
      raw.words = table.template Load<Pack<uint32_t, 2>>(row + codes_at_);
      raw.trailer = table.template Load<Pack<uint32_t, 2>>(row + trailer_at_);
    } else if constexpr (kEncoding == Encoding::kInt4) {
      raw.words[0] = table.template Load<uint32_t>(row + codes_at_);
      raw.trailer[0] = table.template Load<uint32_t>(row + trailer_at_);
    } else {
      raw.words[0] = ReadBytes(table, row + codes_at_, kColumns);  // For int4, more than it needs.
      if (encoding() <= Encoding::kInt4) raw.trailer[0] = ReadBytes(table, row + trailer_at_, 4);
      if (encoding() == Encoding::kInt8)
        raw.trailer[1] = ReadBytes(table, row + trailer_at_ + 4, 4);
    }
    return raw;
  }

  LUTD_DEVICE Floats Decode(const Raw& raw) const {
    if (encoding() == Encoding::kInt8) {
      const auto scale = stdx::bit_cast<float>(raw.trailer[0]);
      const auto bias = stdx::bit_cast<float>(raw.trailer[1]);
      return Each(
          [&](uint32_t i) { return std::fma(scale, ByteAsFloat(raw.words[i / 4], i % 4), bias); });
    }
    const uint32_t word = raw.words[0];
    if (encoding() == Encoding::kInt4) {
      const float scale = WidenBits(DType::kFloat16, raw.trailer[0]);
      const float bias = WidenBits(DType::kFloat16, raw.trailer[0] >> 16);
      return Each([&](uint32_t i) {
        const uint32_t codes = (i % 2 != 0 || is_odd_ ? word >> 4 : word) & 0x0f0f'0f0f;
        return std::fma(scale, ByteAsFloat(codes, i / 2), bias);
      });
    }
    return Each([&](uint32_t i) { return Float8(static_cast<uint8_t>(word >> i % 4 * 8)); });
  }

  LUTD_DEVICE Floats Load(const auto& table, auto row) const { return Decode(Read(table, row)); }

 private:
  static_assert(kEncoding == Encoding::kNone ? kColumns <= 4 : kColumns == kWideColumns);

  LUTD_DEVICE Encoding encoding() const {
    return kEncoding != Encoding::kNone ? kEncoding : encoding_;
  }

  // At any offset, in the low bytes of a word.
  template <class Offset>
  static LUTD_DEVICE uint32_t ReadBytes(const auto& table, Offset at, uint32_t size_bytes) {
    const uint32_t skipped = at % 4;
    const auto low = table.template Load<uint32_t>(at - skipped);
    const uint32_t high =
        skipped + size_bytes > 4 ? table.template Load<uint32_t>(at - skipped + 4) : 0;
    return (uint64_t{high} << 32 | low) >> 8 * skipped;
  }

  // e5m2 is the upper byte of a float16. In a float16's place, e4m3 is right but for its exponent's
  // bias and its one NaN.
  LUTD_DEVICE float Float8(uint32_t bits) const {
    if (encoding() == Encoding::kFloat8E5M2) return WidenBits(DType::kFloat16, bits << 8);
    const float value = 256 * WidenBits(DType::kFloat16, (bits & 0x80) << 8 | (bits & 0x7f) << 7);
    return (bits & 0x7f) == 0x7f ? NAN : value;
  }

  static LUTD_DEVICE Floats Each(const auto& value_of) {
    Floats floats;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kColumns; ++i) floats[i] = stdx::bit_cast<uint32_t>(value_of(i));
    return floats;
  }

  Encoding encoding_;
  uint32_t codes_at_;  // These two count from the row's start.
  uint32_t trailer_at_;
  bool is_odd_;
};

}  // namespace lutd::detail
