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

}  // namespace
}  // namespace lutd::test
