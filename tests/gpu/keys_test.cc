// Tables with keys.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "common/tensors.h"
#include "tests/gpu/every_path_test.h"
#include "tests/support/reference.h"
#include "tests/support/reference_tables.h"

namespace lutd::test {
namespace {

class KeysTest : public EveryPathTest {
 protected:
  KeysTest() { retention_.versions = 5; }

  // Puts "t". If there is one more row than there are keys, that is the default.
  void PutKeyed(Tensor keys, Tensor rows) {
    keys_ = std::move(keys);
    table_ = std::move(rows);
    TensorView own = table_.view();
    own.spec.shape[0] = keys_.spec.elements();
    own.bytes = own.bytes.first(own.spec.size_bytes());
    PutOptions options{.keys = keys_.view()};
    if (has_default()) {
      options.default_row = {{own.spec.dtype, {own.spec.shape.begin() + 1, own.spec.shape.end()}},
                             table_.view().bytes.last(own.spec.row_bytes())};
    }
    Must(client_->Put("t", own, {}, options));
  }

  bool has_default() const { return table_.spec.shape[0] > keys_.spec.elements(); }
  Tensor Draw(uint64_t count, uint64_t absent_one_in = 10) {
    return DrawKeys(random_, keys_, keys_.spec.dtype, count, absent_one_in);
  }

  void ExpectFind(const Tensor& wanted) {
    SCOPED_TRACE(ToString(wanted.spec) + " in " + ToString(keys_.spec));
    const Tensor numbers = ReferenceFind(keys_, wanted);
    ExpectResult(FindRequest{"t", wanted.view()}, numbers);
    Tensor present{{DType::kBool, wanted.spec.shape}, {}};
    for (const int32_t row : numbers.values<int32_t>())
      present.bytes.push_back(std::byte{row >= 0});
    ExpectResult(FindRequest{"t", wanted.view(), /*presence=*/true}, present);
  }

  void ExpectGatherByKey(const Tensor& wanted, GatherMode mode = GatherMode::kRaise) {
    SCOPED_TRACE(ToString(wanted.spec) + " in " + ToString(table_.spec));
    const GatherRequest gather{"t", wanted.view(), mode};
    const Tensor numbers = ReferenceFind(keys_, wanted);
    const std::span rows = numbers.values<int32_t>();
    const uint64_t first_absent = std::ranges::find(rows, -1) - rows.begin();
    if (mode == GatherMode::kFill || has_default() || first_absent == rows.size()) {
      ExpectResult(gather, ReferenceGather(table_, numbers, mode).rows);  // The last row is -1.
    } else {
      ExpectNoSuchKey(gather, rows.size() * table_.spec.row_bytes(), wanted, first_absent);
    }
  }

  void ExpectNoSuchKey(const LookupRequest& lookup, uint64_t result_bytes, const Tensor& wanted,
                       uint64_t position) {
    const std::string key = std::to_string(ValueAt(wanted.view(), position));
    const std::string text =
        "key " + key.substr(0, key.find('.')) + " at position " + std::to_string(position) + " ";
    OnEveryPath(lookup, result_bytes, [&](const Result& result) {
      EXPECT_TRUE(Fails(result, kOutOfRange, text));
      EXPECT_EQ(ReasonOf(result.status()), ErrorReason::kNoSuchKey);
    });
  }

  // Numbers of 8-byte keys whose index takes part of an SM, a cluster, and more than the chip.
  std::array<uint64_t, 3> KeyCounts() const {
    const uint64_t for_one_sm = chip().table_bytes_per_block / 16;
    return {for_one_sm / 4, 3 * for_one_sm, largest_on_chip_bytes() / 8};
  }

  Tensor keys_;
};

TEST_P(KeysTest, ComparesKeysOfAnyTwoTypesByValue) {
  for (const DType key_type : kIndexTypes) {
    PutKeyed(RandomKeys(random_, key_type, 200), random_.Table(201, 3));
    for (const DType type : kIndexTypes) {
      const Tensor wanted = DrawKeys(random_, keys_, type, 700, 5);
      ExpectFind(wanted);
      ExpectGatherByKey(wanted);
    }
  }
}

TEST_P(KeysTest, FindsInTablesOfFewKeysOrNone) {
  const Tensor wanted = RandomKeys(random_, DType::kInt64, 20);
  for (const uint64_t count : {0, 1, 2, 3, 5}) {
    PutKeyed(RandomKeys(random_, DType::kInt64, count), random_.Table(count + count % 2, 4));
    ExpectFind(wanted);
    ExpectFind(random_.Fill({DType::kInt64, {0, 3}}));
    ExpectFind(random_.Fill({DType::kUint8, {}}));
    for (const GatherMode mode : {GatherMode::kRaise, GatherMode::kFill}) {
      ExpectGatherByKey(wanted, mode);
    }
  }
}

TEST_P(KeysTest, FindsDenseAndStridedKeys) {
  constexpr uint64_t kCount = 3000;
  for (const uint64_t first : {0UL, -kCount / 2, -1000UL, -kCount, (1UL << 63) - 1000}) {
    for (const uint64_t stride : {1UL, -1UL, 3UL, 1UL << 32, 1UL << 52}) {
      if (SkipsCase()) continue;
      std::vector<uint64_t> values(kCount);
      for (uint64_t i = 0; i < kCount; ++i) values[i] = first + i * stride;
      Tensor keys = CopyOf(ViewOf(values));
      keys.spec.dtype = random_.OneIn(2) ? DType::kInt64 : DType::kUint64;
      PutKeyed(keys, random_.Table(kCount, 0));
      values.insert(values.end(), {first - stride, first + kCount * stride, first + (1UL << 62)});
      Tensor wanted = CopyOf(ViewOf(values));
      for (const DType type : {DType::kInt64, DType::kUint64}) {
        wanted.spec.dtype = type;
        ExpectFind(wanted);
      }
    }
  }
}

TEST_P(KeysTest, FindsLargeBatchesInEveryPlace) {
  for (const uint64_t count : KeyCounts()) {
    for (const DType type : {DType::kInt64, DType::kUint32}) {
      if (SkipsLargeCase(4)) continue;
      PutKeyed(RandomKeys(random_, type, count), random_.Table(count, 0));
      ExpectFind(Draw(Many(SizeOf(type))));
    }
  }
}

TEST_P(KeysTest, GathersLargeBatchesInEveryPlace) {
  for (const uint64_t count : KeyCounts()) {
    for (const uint64_t row_bytes : {1, 4, 12, 64}) {
      if (SkipsLargeCase(5)) continue;
      PutKeyed(RandomKeys(random_, DType::kUint64, count), random_.Table(count + 1, row_bytes));
      const GatherMode mode = random_.OneIn(2) ? GatherMode::kRaise : GatherMode::kFill;
      ExpectGatherByKey(Draw(Many(std::max(row_bytes, 8UL))), mode);
    }
  }
}

TEST_P(KeysTest, GivesAnAbsentKeyTheDefaultOrZerosOrAnError) {
  for (const uint64_t row_bytes : {1, 2, 7, 16, 100, 17'001}) {
    for (const uint64_t rows : {50, 51}) {
      PutKeyed(RandomKeys(random_, DType::kInt64, 50), random_.Table(rows, row_bytes));
      ExpectGatherByKey(Draw(30, 0));
      for (const GatherMode mode : {GatherMode::kRaise, GatherMode::kFill}) {
        ExpectGatherByKey(Draw(30, 3), mode);
      }
    }
  }
}

TEST_P(KeysTest, NamesTheFirstAbsentKeyOfALargeBatch) {
  PutKeyed(RandomKeys(random_, DType::kUint64, 1000), random_.Table(1000, 4));
  Tensor wanted = Draw(600'000, 0);  // Which gRPC takes in pieces too.
  for (const uint64_t from_end : {1, 900, 70'001}) {
    wanted.bytes[wanted.bytes.size() - 8 * from_end + 5] ^= std::byte{0x5a};
  }
  ExpectGatherByKey(wanted);
}

TEST_P(KeysTest, PoolsByKey) {
  for (const uint64_t count : {300UL, Many(8) / 8 * 8}) {
    const bool is_large = count > 300;
    const uint64_t width = is_large ? 2 : 37;
    PutKeyed(RandomKeys(random_, DType::kInt64, 500),
             RandomNumbers(random_, {DType::kFloat32, {501, width}}, -1, 1));
    Tensor wanted = Draw(count);
    const std::vector offsets = RaggedOffsets(count, is_large ? 500 : 20);
    for (const Reduce reduce : {Reduce::kSum, Reduce::kMean, Reduce::kMax}) {
      if (is_large && reduce != Reduce::kMean) continue;
      PoolRequest pool{"t", wanted.view(), ViewOf(offsets), std::nullopt, reduce};
      ExpectPool(pool, table_, ReferenceFind(keys_, wanted, 500).view());
      pool.skip_absent = true;
      ExpectPool(pool, table_, ReferenceFind(keys_, wanted).view());
    }
    wanted.spec.shape = is_large ? Shape{count / 8, 8} : Shape{count / 3, 3};
    const Tensor weights = RandomNumbers(random_, {DType::kFloat32, wanted.spec.shape}, -1, 1);
    ExpectPool({"t", wanted.view(), std::nullopt, weights.view()}, table_,
               ReferenceFind(keys_, wanted, 500).view());
  }
}

TEST_P(KeysTest, APoolSkipsOnlyWhatItIsToldTo) {
  PutKeyed(CopyOf(ViewOf(std::array{-1, 40, 7})), CopyOf(ViewOf(std::array{1.0, 10.0, 100.0})));
  const Tensor wanted = CopyOf(ViewOf(std::array{7, -1, -2, 8}, {1, 4}));
  const auto pool = [&](bool skip_negative, bool skip_absent) {
    return PoolRequest{"t", wanted.view(), {}, {}, Reduce::kMean, skip_negative, skip_absent};
  };
  ExpectNoSuchKey(pool(false, false), 8, wanted, 2);
  ExpectNoSuchKey(pool(true, false), 8, wanted, 3);
  ExpectResult(pool(false, true), CopyOf(ViewOf(std::array{50.5})));
  ExpectResult(pool(true, true), CopyOf(ViewOf(std::array{100.0})));
}

TEST_P(KeysTest, RefusesLookupsThatHaveNoMeaning) {
  const std::array one = {1};
  const std::array rows = {1.0F};
  Must(client_->Put("plain", ViewOf(rows)));
  Must(client_->Put("t", ViewOf(rows), {}, {.keys = ViewOf(one)}));
  for (const LookupRequest& lookup : std::vector<LookupRequest>{
           GatherRequest{"t", ViewOf(one), GatherMode::kWrap},
           GatherRequest{"t", ViewOf(one), GatherMode::kClip}, InterpRequest{"t", ViewOf(rows)},
           FindRequest{"t", ViewOf(rows)}, FindRequest{"plain", ViewOf(one)},
           PoolRequest{.table = "plain", .indices = ViewOf(one, {1, 1}), .skip_absent = true}}) {
    OnEveryPath(lookup, 4,
                [](const Result& result) { EXPECT_TRUE(Fails(result, kInvalidArgument)); });
  }
}

TEST_P(KeysTest, RefusesABadPutAndKeepsTheOldTable) {
  PutKeyed(RandomKeys(random_, DType::kInt16, 3), random_.Table(3, 4));
  const std::array rows = {1.0F, 2.0F, 3.0F};
  const auto put = [&](const PutOptions& options, const Grid& grid = {}) {
    return client_->Put("t", ViewOf(rows), grid, options);
  };
  const TensorView keys = keys_.view();
  EXPECT_TRUE(Fails(put({.keys = ViewOf(std::array{-77, 5, -77})}), kInvalidArgument, "-77"));
  EXPECT_TRUE(Fails(put({.keys = ViewOf(std::array{1, 2})}), kInvalidArgument, "each of the 3"));
  EXPECT_TRUE(Fails(put({.keys = ViewOf(rows)}), kInvalidArgument, "keys"));
  EXPECT_TRUE(
      Fails(put({.default_row = ViewOf(std::array{1.0F}, {})}), kInvalidArgument, "no keys"));
  EXPECT_TRUE(Fails(put({.keys = keys, .default_row = ViewOf(std::array{1}, {})}), kInvalidArgument,
                    "the default row must be float32"));
  EXPECT_TRUE(Fails(put({.keys = keys}, {{{Range{0, 1}}}}), kInvalidArgument, "grid"));
  EXPECT_TRUE(Fails(put({.keys = keys, .drop_keys = true}), kInvalidArgument, "keys"));
  EXPECT_TRUE(Fails(put({}), kFailedPrecondition, "keys"));
  ExpectGatherByKey(keys_);

  Must(put({.drop_keys = true}));
  EXPECT_EQ(Must(client_->Gather("t", ViewOf(std::array{-1}))).values<float>()[0], 3);
}

TEST_P(KeysTest, PatchesByKeyAndRollsBackKeysWithTheirRows) {
  PutKeyed(RandomKeys(random_, DType::kInt64, 20'000), random_.Table(20'001, 6));
  const Tensor first_keys = keys_;
  const Tensor first_rows = table_;
  const Tensor wanted = Draw(30'000);

  const Tensor patched = Draw(3000, 0);
  const Tensor rows = random_.Table(3000, 6);
  const uint64_t patch = Must(client_->Patch("t", patched.view(), rows.view())).generation;
  const Tensor numbers = ReferenceFind(keys_, patched);
  const std::vector<int64_t> wide(numbers.values<int32_t>().begin(),
                                  numbers.values<int32_t>().end());
  const Tensor patched_rows = table_ = ReferencePatch(table_, CopyOf(ViewOf(wide)), rows);
  ExpectGatherByKey(wanted);

  // It has the bits of -1, which is a key.
  const auto refused =
      client_->Patch("t", ViewOf(std::array{0UL, UINT64_MAX}), random_.Table(2, 6).view());
  EXPECT_TRUE(Fails(refused, kOutOfRange, "key 18446744073709551615 at position 1"));
  EXPECT_EQ(ReasonOf(refused.status()), ErrorReason::kNoSuchKey);

  PutKeyed(RandomKeys(random_, DType::kInt64, 20'000), first_rows);
  ExpectGatherByKey(wanted);
  keys_ = first_keys;
  for (const uint64_t generation : {patch - 1, patch}) {
    Must(client_->Rollback("t", generation));
    table_ = generation == patch ? patched_rows : first_rows;
    ExpectGatherByKey(wanted);
  }
  EXPECT_EQ(Must(client_->History("t")).back().schema, (Schema{DType::kInt64, true}));
}

// In generation g, key k gives k + g, from another row each time. The number of keys changes too.
TEST_P(KeysTest, KeysAndRowsSwapTogether) {
  constexpr int64_t kStride = 1'000'003;
  const auto swap = [&](int64_t generation) {
    const int64_t count = generation % 3 == 0 ? 10'000 : 1000;
    std::vector<int64_t> keys(count);
    std::vector<int64_t> rows(count);
    for (int64_t i = 0; i < count; ++i) {
      keys[i] = (i + 17 * generation) % count * kStride;
      rows[i] = keys[i] + generation;
    }
    EXPECT_EQ(Must(client_->Put("t", ViewOf(rows), {}, {.keys = ViewOf(keys)})).generation,
              generation);
  };
  std::atomic<bool> is_done = false;
  std::atomic<int> replies = 0;
  const auto gather = [&](const Client& client, int64_t count) {
    std::vector<int64_t> keys(count);
    for (int64_t i = 0; i < count; ++i) keys[i] = i * 7 % 1000 * kStride;
    for (; !is_done; ++replies) {
      const LookupResults results = Must(client.Lookup({GatherRequest{"t", ViewOf(keys)}}));
      const auto added = static_cast<int64_t>(results.generation);
      EXPECT_TRUE(std::ranges::equal(results.tensors[0].values<int64_t>(), keys, {}, {},
                                     [&](int64_t key) { return key + added; }));
    }
  };
  swap(1);
  auto by_grpc = std::async(std::launch::async, gather, NewClient(), 3000);
  auto by_lane = std::async(std::launch::async, gather, NewLocalClient(), 30);
  for (int generation = 2; generation < 30 || (replies < 30 && generation < 3000); ++generation) {
    swap(generation);
  }
  is_done = true;
  by_grpc.get();
  by_lane.get();
  EXPECT_GE(replies, 30);
}

INSTANTIATE_TEST_SUITE_P(, KeysTest, testing::ValuesIn(kDeviceKinds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lutd::test
