#include "client/formats/numbers.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "common/numbers.h"

namespace lutd::formats {
namespace {

using enum DType;

float ValueOf(DType dtype, uint32_t bits) {
  return Widen(dtype, reinterpret_cast<const std::byte*>(&bits));
}

TEST(NarrowFloats, HaveTheirExactValues) {
  EXPECT_EQ(ValueOf(kFloat8E4M3, 0x7e), 448);
  EXPECT_EQ(ValueOf(kFloat8E4M3, 0xf8), -256);
  EXPECT_EQ(ValueOf(kFloat8E4M3, 0x01), 0x1p-9);
  EXPECT_TRUE(std::isnan(ValueOf(kFloat8E4M3, 0x7f)));
  EXPECT_EQ(ValueOf(kFloat8E5M2, 0x7b), 57344);
  EXPECT_EQ(ValueOf(kFloat8E5M2, 0xfc), -INFINITY);
  EXPECT_TRUE(std::isnan(ValueOf(kFloat8E5M2, 0x7d)));
  EXPECT_EQ(ValueOf(kFloat16, 0x7bff), 65504);
  EXPECT_EQ(ValueOf(kFloat16, 0x0001), 0x1p-24);
  EXPECT_TRUE(std::signbit(ValueOf(kFloat16, 0x8000)));
}

TEST(NarrowFloats, RoundToTheNearestWithTiesToEven) {
  for (const DType dtype : {kFloat8E4M3, kFloat8E5M2, kFloat16, kBfloat16}) {
    SCOPED_TRACE(NameOf(dtype));
    const detail::FloatFormat format(dtype);
    for (uint32_t bits = 0; bits < format.overflow; ++bits) {
      const double value = ValueOf(dtype, bits);
      // Past the largest number, the spacing carries on.
      const double next = bits + 1 < format.overflow ? ValueOf(dtype, bits + 1)
                                                     : 2 * value - ValueOf(dtype, bits - 1);
      const double tie = (value + next) / 2;
      ASSERT_EQ(Narrow(dtype, value), bits);
      ASSERT_EQ(Narrow(dtype, -value), bits | format.sign_bit);
      ASSERT_EQ(Narrow(dtype, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(Narrow(dtype, tie), bits + bits % 2);
      ASSERT_EQ(Narrow(dtype, std::nextafter(tie, next)), bits + 1);
    }
    EXPECT_EQ(Narrow(dtype, 5e-324), 0);
    EXPECT_EQ(Narrow(dtype, 1e308), format.overflow);
    EXPECT_EQ(Narrow(dtype, INFINITY), format.overflow);
    EXPECT_TRUE(std::isnan(ValueOf(dtype, Narrow(dtype, NAN))));
  }
}

TEST(Numbers, ParseOnlyWhole) {
  for (const char* text : {"", "-", ".", "--1", "+-1", "1e", "1d", "1d2d", "0x", "0x1.8", "0x-1",
                           "1 2", "1,5", "1.2.3", "12%", "info", "0x10000000000000000"}) {
    EXPECT_FALSE(ParseNumber(text)) << text;
  }
}

TEST(Numbers, KeepTheirValueOrAreRefused) {
  struct Case {
    const char* text;
    DType dtype;
    std::optional<long double> stored;
  };
  const std::vector<Case> cases = {
      {"-128", kInt8, -128},
      {"-129", kInt8, {}},
      {"128", kInt8, {}},
      {"0XfF", kUint8, 255},
      {"-1", kUint8, {}},
      {"+2.00e0", kUint8, 2},
      {"2.5", kInt32, {}},
      {"nan", kInt32, {}},
      {"1", kBool, 1},
      {"2", kBool, {}},
      {"-9223372036854775808", kInt64, INT64_MIN},
      {"9223372036854775808", kInt64, {}},
      {"18446744073709551615", kUint64, UINT64_MAX},
      {"18446744073709551616", kUint64, {}},
      {"9007199254740993.0", kInt64, 9007199254740993},
      {"9.007199254740993e15", kInt64, {}},
      {"9007199254740993", kFloat64, {}},
      {"100000000000000000000", kFloat64, 1e20},
      {"100000000000000000001", kFloat64, {}},
      {"1.5D+03", kFloat64, 1500},
      {"\u22120.1", kFloat64, -0.1},
      {"1e999", kFloat64, {}},
      {"-Inf", kFloat64, -INFINITY},
      {"0.1", kFloat32, 0.1F},
      {"1e39", kFloat32, {}},
      {"2049", kFloat16, {}},
      {"2049.0", kFloat16, 2048},
      {"65520.0", kFloat16, {}},
      {"inf", kFloat8E4M3, {}},
  };
  for (const auto& [text, dtype, expected] : cases) {
    std::array<std::byte, 8> element;
    const std::optional<Number> number = ParseNumber(text);
    const bool fits = number && Encode(*number, dtype, element.data()) == Fit::kFits;
    EXPECT_TRUE(number) << text;
    EXPECT_EQ(fits ? std::optional(Decode(dtype, element.data()).value) : std::nullopt, expected)
        << text << " as " << NameOf(dtype);
  }
}

}  // namespace
}  // namespace lutd::formats
