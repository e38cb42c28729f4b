// Tables of int8, int4 and float8, whose lookups give float32.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "common/tensors.h"
#include "tests/gpu/every_path_test.h"
#include "tests/support/reference.h"
#include "tests/support/reference_tables.h"

namespace lutd::test {
namespace {

constexpr std::array kQuantizations = {Quantization::kInt8, Quantization::kInt4};

class QuantizedTest : public EveryPathTest {
 protected:
  // Puts "t", and leaves its floats in `table_`.
  void PutPacked(Quantization quantization, uint64_t rows, uint64_t columns) {
    const Tensor packed = RandomPacked(random_, quantization, rows, columns);
    Must(client_->Put("t", packed.view(), {}, {.packed = quantization}));
    table_ = ReferenceUnpack(packed, quantization);
  }

  void ExpectFloats(const Tensor& indices, GatherMode mode = GatherMode::kRaise) {
    OnEveryPath(GatherRequest{"t", indices.view(), mode},
                indices.spec.elements() * table_.spec.row_bytes(),
                [&](const Result& rows) { ExpectGathered(rows, indices, mode); });
  }

  // Ragged bags, and weighted ones of one length.
  void ExpectPools(uint64_t count, uint64_t longest, Reduce reduce) {
    SCOPED_TRACE(ToString(table_.spec));
    Tensor indices = random_.Indices(DType::kInt64, count / 8 * 8, table_.spec.shape[0]);
    const std::vector offsets = RaggedOffsets(indices.spec.elements(), longest);
    ExpectPool({"t", indices.view(), ViewOf(offsets), std::nullopt, reduce}, table_,
               indices.view());
    indices.spec.shape = {count / 8, 8};
    const Tensor weights = RandomNumbers(random_, {DType::kFloat32, indices.spec.shape}, -1, 1);
    ExpectPool({"t", indices.view(), std::nullopt, weights.view()}, table_, indices.view());
  }

  // Checks the error that docs/keys.md states.
  static void ExpectNear(const Tensor& actual, const Tensor& floats, Quantization quantization) {
    ASSERT_EQ(actual.spec.shape, floats.spec.shape);
    const std::vector<long double> values = ValuesOf(floats.view());
    const uint64_t columns = floats.spec.shape.back();
    for (uint64_t i = 0; i < values.size(); ++i) {
      const auto [least, greatest] =
          std::ranges::minmax(std::span(values).subspan(i - i % columns, columns));
      const long double largest = std::max(-least, greatest);
      const long double bound = quantization == Quantization::kInt8
                                    ? (greatest - least) / 480 + largest * 0x1p-22
                                    : (greatest - least) / 29 + largest * 0x1p-10 + 0x1p-20;
      ASSERT_LE(std::fabs(actual.values<float>()[i] - values[i]), bound) << "element " << i;
    }
  }
};

TEST_P(QuantizedTest, GathersAndPoolsRowsOfAnyWidth) {
  for (const Quantization quantization : kQuantizations) {
    for (const uint64_t code_bytes : {1, 2, 3, 5, 8, 31, 64, 385, 2101}) {
      if (SkipsCase()) continue;
      PutPacked(quantization, 30, code_bytes * (quantization == Quantization::kInt4 ? 2 : 1));
      ExpectFloats(random_.Indices(random_.Pick(kIndexTypes), 40, 30));
      ExpectFloats(random_.WildIndices(DType::kInt32, 40, 30), random_.Pick(kModes));
      ExpectPools(40, 9, random_.Pick(std::array{Reduce::kSum, Reduce::kMean, Reduce::kMax}));
    }
  }
}

TEST_P(QuantizedTest, ServesLargeBatchesFromEveryPlace) {
  for (const Quantization quantization : kQuantizations) {
    for (const auto& [table_bytes, counter] : Placements()) {
      if (SkipsLargeCase(4)) continue;
      const uint64_t columns = random_.Pick(std::array{6, 32, 64});
      const uint64_t rows = table_bytes / (columns + 8);
      PutPacked(quantization, rows, columns);
      ExpectFloats(random_.Indices(DType::kInt32, Many(4 * columns), rows));
      ExpectPools(GetParam().is_gpu ? 300'000 : 3000, 60, Reduce::kMean);
    }
  }
}

TEST_P(QuantizedTest, PoolsBagsThatAreSharedAmongThreads) {
  for (const Quantization quantization : kQuantizations) {
    PutPacked(quantization, 100, 10);
    const Tensor indices = random_.Indices(DType::kInt32, 30'000, 100);
    const std::array offsets = {0, 385, 390};
    ExpectPool({"t", indices.view(), ViewOf(offsets)}, table_, indices.view());
  }
}

TEST_P(QuantizedTest, QuantizesAPutAndAPatchWithinTheStatedError) {
  const std::array all = {0, 1, 2, 3};
  for (const Quantization quantization : kQuantizations) {
    for (const auto& [low, high] : {std::pair(-1.0, 1.0), {1000, 1001}, {0, 1e-6}, {0.3, 0.3}}) {
      const TensorSpec spec{random_.Pick(kRealTypes), {4, 50}};
      Tensor floats = RandomNumbers(random_, spec, low, high);
      Must(client_->Put("t", floats.view(), {}, {.quantize = quantization}));
      ExpectNear(Must(client_->Gather("t", ViewOf(all))), floats, quantization);

      floats = RandomNumbers(random_, spec, -high, -low);
      Must(client_->Patch("t", ViewOf(all), floats.view()));
      ExpectNear(Must(client_->Gather("t", ViewOf(all))), floats, quantization);
    }
    const Tensor packed = RandomPacked(random_, quantization, 4, 50);
    Must(client_->Patch("t", ViewOf(all), packed.view()));
    ExpectResult(GatherRequest{"t", ViewOf(all)}, ReferenceUnpack(packed, quantization));
  }
}

TEST_P(QuantizedTest, TakesKeysAndADefault) {
  for (const Quantization quantization : kQuantizations) {
    const Tensor keys = RandomKeys(random_, DType::kUint64, 300);
    const Tensor packed = RandomPacked(random_, quantization, 301, 18);
    const uint64_t row_bytes = packed.spec.row_bytes();
    const Bytes bytes = packed.bytes;
    Must(client_->Put("t", {{DType::kUint8, {300, row_bytes}}, bytes.first(300 * row_bytes)}, {},
                      {.keys = keys.view(),
                       .default_row = {{{DType::kUint8, {row_bytes}}, bytes.last(row_bytes)}},
                       .packed = quantization}));
    table_ = ReferenceUnpack(packed, quantization);
    for (const uint64_t count : {100UL, GetParam().is_gpu ? Many(18UL * 4) : 2000}) {
      const Tensor wanted = DrawKeys(random_, keys, DType::kUint64, count, 10);
      const Tensor numbers = ReferenceFind(keys, wanted);
      for (const GatherMode mode : {GatherMode::kRaise, GatherMode::kFill}) {
        ExpectResult(GatherRequest{"t", wanted.view(), mode},
                     ReferenceGather(table_, numbers, mode).rows);
      }
      const std::vector offsets = RaggedOffsets(count, 30);
      ExpectPool({"t", wanted.view(), ViewOf(offsets)}, table_,
                 ReferenceFind(keys, wanted, 300).view());
    }
  }
}

TEST_P(QuantizedTest, RefusesWhatCannotBeQuantised) {
  const auto put = [&](const TensorView& table, const PutOptions& options, const Grid& grid = {}) {
    return client_->Put("t", table, grid, options);
  };
  const PutOptions int4{.quantize = Quantization::kInt4};
  const std::array floats = {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F};
  const std::array with_nan = {1.0F, 2.0F, 3.0F, NAN};
  EXPECT_TRUE(Fails(put(ViewOf(floats), int4), kInvalidArgument, "only a matrix"));
  EXPECT_TRUE(Fails(put(ViewOf(floats, {2, 3}), int4), kInvalidArgument, "even number"));
  EXPECT_TRUE(Fails(put(ViewOf(with_nan, {2, 2}), int4), kInvalidArgument, "row 1"));
  EXPECT_TRUE(
      Fails(put(ViewOf(floats, {3, 2}), int4, {{{Range{0, 1}}}}), kInvalidArgument, "grid"));
  EXPECT_TRUE(Fails(put(random_.Table(3, 8).view(), {.packed = Quantization::kInt8}),
                    kInvalidArgument, "over 8 columns"));

  Must(put(ViewOf(floats, {3, 2}), int4));
  EXPECT_TRUE(Fails(client_->Interp({"t", ViewOf(floats)}), kInvalidArgument));
  EXPECT_TRUE(Fails(client_->Patch("t", ViewOf(std::array{0, 1}), ViewOf(with_nan, {2, 2})),
                    kInvalidArgument, "row 1"));
  EXPECT_TRUE(
      Fails(client_->Patch("t", ViewOf(std::array{0}), ViewOf(floats, {1, 6})), kInvalidArgument));
}

TEST_P(QuantizedTest, PoolsEveryFloat8) {
  std::vector<uint8_t> all(256);
  std::iota(all.begin(), all.end(), 0);
  for (const DType dtype : {DType::kFloat8E4M3, DType::kFloat8E5M2}) {
    for (const uint64_t columns : {1, 16}) {
      const Tensor table = CopyOf({{dtype, {256 / columns, columns}}, ViewOf(all).bytes});
      Must(client_->Put("t", table.view()));
      const std::span rows = std::span(all).first(256 / columns);
      const TensorView bags = ViewOf(rows, {rows.size(), 1});
      ExpectPool({"t", bags}, ReferenceWiden(table), bags);
      ExpectResult(GatherRequest{"t", ViewOf(rows)}, table);
    }
    for (const uint64_t columns : {3, 32}) {
      Tensor table = random_.Fill({dtype, {500, columns}});
      for (std::byte& bits : table.bytes) bits &= std::byte{0xbf};  // Which leaves them finite.
      Must(client_->Put("t", table.view()));
      table_ = ReferenceWiden(table);
      ExpectPools(100, 9, Reduce::kMax);
      ExpectPools(GetParam().is_gpu ? 300'000 : 3000, 60, Reduce::kSum);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, QuantizedTest, testing::ValuesIn(kDeviceKinds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lutd::test
