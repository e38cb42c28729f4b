// The public face of local tables. tests/unit/local_test.cc checks the operations themselves.
#include "lutd/local_table.h"

#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "tests/support/assertions.h"

namespace lutd::test {
namespace {

constexpr std::array kSquares = {0.0F, 1.0F, 4.0F};

TEST(LocalTable, LooksUpWithNoDaemon) {
  const LocalTable table = Must(LocalTable::Create(ViewOf(kSquares), {{{Range{10, 30}}}}));
  EXPECT_TRUE(Same(Must(table.Gather(ViewOf(std::array{-1, 1}))), ViewOf(std::array{4.0F, 1.0F})));

  std::array out = {0.0F};
  const TensorSpan span{ViewOf(out).spec, std::as_writable_bytes(std::span(out))};
  Must(table.LookupInto(InterpRequest{"", ViewOf(std::array{25})}, span));
  EXPECT_EQ(out[0], 2.5F);
  EXPECT_TRUE(Fails(table.LookupInto(GatherRequest{"", ViewOf(std::array{0, 1})}, span),
                    kInvalidArgument, "the result is float32[2], but `out` is float32[1]"));
}

TEST(LocalTable, RefusesWhatTheDaemonDoes) {
  EXPECT_TRUE(Fails(LocalTable::Create(ViewOf(kSquares, {4})), kInvalidArgument, "takes 16 bytes"));
  EXPECT_TRUE(Fails(LocalTable::Builder::Create({DType::kUint8, {uint64_t{1} << 62, 4}}),
                    kResourceExhausted, "no memory"));
  const LocalTable table = Must(LocalTable::Create(ViewOf(kSquares)));
  const std::array indices = {0, 1, 3};
  EXPECT_TRUE(Fails(table.Lookup(GatherRequest{"t", ViewOf(indices)}), kOutOfRange,
                    "table 't': index 3 at position 2"));
  const PoolRequest mean{"", ViewOf(indices, {1, 3}), {}, ViewOf(kSquares, {1, 3}), Reduce::kMean};
  EXPECT_TRUE(Fails(table.Lookup(mean), kInvalidArgument, "weights go with a sum only"));
}

TEST(LocalTable, APatchedCopyLeavesItsBaseAlone) {
  const LocalTable base = Must(LocalTable::Create(ViewOf(kSquares)));
  LocalTable::Builder builder = Must(LocalTable::Builder::From(base, {}));
  Must(builder.Write(sizeof(float), ViewOf(std::array{7.0F}).bytes));
  const LocalTable patched = Must(std::move(builder).Finish());
  EXPECT_TRUE(Same(patched.view(), ViewOf(std::array{0.0F, 7.0F, 4.0F})));
  EXPECT_TRUE(Same(base.view(), ViewOf(kSquares)));
}

TEST(LocalTable, TakesKeysAndADefault) {
  const std::array keys = {70, -3, 12};
  const std::array unknown = {-1.0F};
  const LocalTable table = Must(LocalTable::Create(
      ViewOf(kSquares), {}, nullptr, {.keys = ViewOf(keys), .default_row = ViewOf(unknown, {})}));
  const std::array wanted = {12, 0, -3};
  EXPECT_TRUE(Same(Must(table.Gather(ViewOf(wanted))), ViewOf(std::array{4.0F, -1.0F, 1.0F})));
  EXPECT_TRUE(Same(Must(table.Find(ViewOf(wanted))), ViewOf(std::array{2, -1, 1})));
  EXPECT_TRUE(Same(Must(table.Find(ViewOf(wanted), /*presence=*/true)),
                   ViewOf(std::array{true, false, true})));
  EXPECT_TRUE(Same(table.view(), ViewOf(kSquares)));
  EXPECT_TRUE(Same(table.keys().value_or(TensorView{}), ViewOf(keys)));
  EXPECT_TRUE(Same(table.default_row().value_or(TensorView{}), ViewOf(unknown, {})));
  EXPECT_TRUE(
      Fails(LocalTable::Create(EmptyRows(2), {}, nullptr, {.keys = ViewOf(std::array{99, 99})}),
            kInvalidArgument, "99"));
}

TEST(LocalTable, QuantizesItsRowsAndItsDefault) {
  const std::array rows = {0.0F, 15.0F, 3.2F, 6.9F};
  const std::array unknown = {-30.0, 0.0, -4.0, -4.0};
  const std::array keys = {5};
  PutOptions options{ViewOf(keys), ViewOf(unknown), Quantization::kInt4};
  const LocalTable table = Must(LocalTable::Create(ViewOf(rows, {1, 4}), {}, nullptr, options));
  EXPECT_EQ(table.spec(), (TensorSpec{DType::kUint8, {1, 6}}));
  EXPECT_TRUE(Same(Must(table.Gather(ViewOf(std::array{5, 6}))),
                   ViewOf(std::array<float, 8>{0, 15, 3, 7, -30, 0, -4, -4}, {2, 4})));
  options.default_row = ViewOf(std::span(unknown).first(2));
  EXPECT_TRUE(Fails(LocalTable::Create(ViewOf(rows, {1, 4}), {}, nullptr, options),
                    kInvalidArgument, "the default row must be float64[4]"));
  options.packed = Quantization::kInt4;
  EXPECT_TRUE(Fails(LocalTable::Create(ViewOf(rows, {1, 4}), {}, nullptr, options),
                    kInvalidArgument, "both are set"));
}

}  // namespace
}  // namespace lutd::test
