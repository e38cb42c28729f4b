#include "server/engine/engine.h"

#include <gtest/gtest.h>

#include <future>
#include <string>
#include <thread>
#include <vector>

#include "lutd/limits.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

class EngineTest : public EngineFixture {
 protected:
  EngineTest() { Restart({}); }

  void Restart(const engine::EngineOptions& options) { device_ = &Start(/*blocks=*/4, options); }

  absl::StatusOr<uint64_t> TryPut(const engine::PutSpec& put, std::span<const std::byte> bytes) {
    return PutTable(*engine_, put, bytes);
  }

  absl::StatusOr<uint64_t> TryPut(const std::string& name, uint64_t rows) {
    return PutTable(*engine_, name, random_.Table(rows, 1).view());
  }

  FaultyBackend* device_;
};

TEST_F(EngineTest, ChecksNames) {
  EXPECT_TRUE(TryPut(std::string(128, 'x'), 1).ok());
  EXPECT_TRUE(TryPut("Az09_.-", 1).ok());
  for (const std::string& name : {std::string(), std::string(129, 'x'), std::string("a b")}) {
    EXPECT_TRUE(Fails(TryPut(name, 1), kInvalidArgument, "not a table name"));
  }
  EXPECT_TRUE(Fails(TryPut("a\n'\xff", 1), kInvalidArgument, R"('a\n\'\xff')"));
}

TEST_F(EngineTest, ChecksTablesBeforeItAllocates) {
  const auto put = [&](TensorSpec spec) { return engine_->Begin().Put({"t", std::move(spec)}); };
  constexpr uint64_t kHuge = uint64_t{1} << 62;
  EXPECT_TRUE(put({DType::kUint8, {1, kMaxRowBytes}}).ok());
  EXPECT_TRUE(put({DType::kUint8, Shape(8, 1)}).ok());
  EXPECT_TRUE(Fails(put({DType::kUint8, {1, kMaxRowBytes + 1}}), kResourceExhausted,
                    "table 't': the size of a row in bytes is 1048577; the limit is 1048576"));
  EXPECT_TRUE(Fails(put({DType::kUint8, Shape(9, 1)}), kResourceExhausted, "rank"));
  EXPECT_TRUE(Fails(put({DType::kInt32, {kHuge}}), kResourceExhausted, "no room"));
  EXPECT_TRUE(Fails(put({DType::kInt32, {1, kHuge, 4}}), kResourceExhausted, "row"));
  EXPECT_TRUE(Fails(put({DType::kUint8, {UINT64_MAX, 0}}), kInvalidArgument, "axis"));
  EXPECT_TRUE(Fails(put({DType::kUint8, {}}), kInvalidArgument, "scalar"));
  EXPECT_TRUE(Fails(put({DType::kRecord, {1}}), kInvalidArgument, "at least 1 byte"));
  EXPECT_TRUE(Fails(put({DType::kUint8, {1}, {4}}), kInvalidArgument, "record"));
  EXPECT_TRUE(Fails(put({DType::kRecord, {1}, {4, std::string(8193, ' ')}}), kResourceExhausted,
                    "description"));
  EXPECT_EQ(engine_->Status().table_bytes, 0);
}

TEST_F(EngineTest, ChecksLengthAndCrc) {
  const auto digits = std::as_bytes(std::span("123456789", 9));
  const TensorSpec spec{DType::kUint8, {9}};
  EXPECT_TRUE(Fails(TryPut({"t", spec}, digits.first(8)), kInvalidArgument, "but 8"));
  EXPECT_TRUE(Fails(TryPut({"t", {DType::kUint8, {8}}}, digits), kInvalidArgument, "but 9"));
  EXPECT_TRUE(Fails(TryPut({"t", spec, 1}, digits), kInvalidArgument, "cbf43926"));
  EXPECT_EQ(Must(TryPut({"t", spec, 0xcbf43926}, digits)), 1);
}

TEST_F(EngineTest, RefusesMalformedTransactions) {
  EXPECT_TRUE(Fails(engine_->Commit(engine_->Begin()), kInvalidArgument, "one change"));
  EXPECT_TRUE(Fails(engine_->Begin().Append({}), kInvalidArgument, "follow a put"));
  engine::Transaction twice = engine_->Begin();
  Must(twice.Delete("t"));
  EXPECT_TRUE(Fails(twice.Delete("t"), kInvalidArgument, "only once"));
}

TEST_F(EngineTest, BoundsTheNumberOfTables) {
  engine::Transaction fill = engine_->Begin();
  for (uint64_t i = 0; i < kMaxTables; ++i) Must(fill.Put({std::to_string(i), {.shape = {0}}}));
  Must(engine_->Commit(std::move(fill)));
  EXPECT_TRUE(Fails(TryPut("t", 1), kResourceExhausted, "4097 tables"));
  EXPECT_TRUE(TryPut("0", 1).ok());

  engine::Transaction trade = engine_->Begin();
  Must(trade.Put({"t", {.shape = {0}}}));
  Must(trade.Delete("0"));
  EXPECT_TRUE(engine_->Commit(std::move(trade)).ok());
}

TEST_F(EngineTest, ChecksRequests) {
  Restart({.max_read_bytes = 4 * kKiB});
  Put("t", 4, kKiB);
  EXPECT_TRUE(Gather(ViewOf(std::array<int, 4>{})).ok());
  EXPECT_TRUE(Fails(Gather(ViewOf(std::array<int, 5>{})), kResourceExhausted, "5120"));
  EXPECT_TRUE(Fails(Gather(ViewOf(std::array{0.0})), kInvalidArgument, "float64[1]"));
  EXPECT_TRUE(Fails(Gather(ViewOf(std::array{false})), kInvalidArgument, "integers"));
  EXPECT_TRUE(Fails(Gather({{DType::kInt32, {uint64_t{1} << 62}}, {}}), kInvalidArgument,
                    "but 0 were given"));

  std::vector<engine::LookupSpec> gathers;
  EXPECT_TRUE(Fails(engine_->Lookup(gathers), kInvalidArgument, "at least one"));
  gathers.resize(kMaxLookupsPerRequest + 1,
                 engine::LookupSpec(GatherRequest{"t", {{DType::kInt32, {0}}, {}}}));
  EXPECT_TRUE(Fails(engine_->Lookup(gathers), kResourceExhausted, "1025"));
}

TEST_F(EngineTest, ChecksGenerations) {
  Put("t", 1);
  Put("t", 0);
  EXPECT_TRUE(Fails(Gather({.min_generation = 2}), kOutOfRange));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_TRUE(Fails(Gather({.at_generation = 0}), kNotFound));
  EXPECT_TRUE(Fails(Gather({.min_generation = 3}), kUnavailable, "is at 2"));
  EXPECT_TRUE(Fails(Gather({.at_generation = 3}), kUnavailable, "is at 2"));
  EXPECT_TRUE(Fails(Gather({2, 1}), kInvalidArgument, "before min_generation"));
}

TEST_F(EngineTest, FreesAReplacedTableInTimeWithoutBeingAsked) {
  Restart({.retain_for = std::chrono::milliseconds(20)});
  Put("t", 1000);
  Put("t", 10);
  while (engine_->Status().table_bytes != 10) std::this_thread::yield();
  EXPECT_TRUE(Fails(Gather({.at_generation = 1}), kFailedPrecondition, "expired"));
}

TEST_F(EngineTest, KeepsReplacedTablesWithinTheirBudget) {
  Restart({.retain_for = std::chrono::hours(1), .max_retained_bytes = 250 * kKiB});
  for (int i = 0; i < 4; ++i) Put("t", 100 * kKiB);
  EXPECT_EQ(engine_->Status().table_bytes, 300 * kKiB);
  EXPECT_TRUE(Gather({.at_generation = 2}).ok());
  EXPECT_TRUE(Fails(Gather({.at_generation = 1}), kFailedPrecondition));
}

TEST_F(EngineTest, ReplacedTablesAreDroppedOnlyIfThatIsEnough) {
  Restart({.max_table_bytes = 1000, .retain_for = std::chrono::hours(1)});
  Put("t", 400);
  Put("t", 400);
  EXPECT_TRUE(Fails(TryPut("t", 601), kResourceExhausted, "the limit is 1000"));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_EQ(Must(TryPut("t", 600)), 3);
  EXPECT_TRUE(Fails(Gather({.at_generation = 1}), kFailedPrecondition));
}

TEST_F(EngineTest, ASwapWaitsForTheLastReaderOfAReplacedTable) {
  Restart({.max_table_bytes = 1000, .retain_for = std::chrono::hours(1)});
  Put("t", 500);
  engine::Snapshot reader = Must(engine_->Read());
  Put("t", 500);
  auto swap = std::async(std::launch::async, [&] { return TryPut("t", 500); });
  while (engine_->Read({.at_generation = 1}).ok()) std::this_thread::yield();
  reader.reset();
  EXPECT_EQ(Must(swap.get()), 3);
}

TEST_F(EngineTest, SendsNothingForACallerThatGaveUp) {
  Put("t", 1);
  const std::array index = {0};
  const std::array gathers = {engine::LookupSpec{GatherRequest{"t", ViewOf(index)}}};
  EXPECT_TRUE(Fails(engine_->Lookup(gathers, {}, {[] { return true; }}), kCancelled));
  EXPECT_EQ(engine_->Status().counters.lookups_per_sm, 0);
}

TEST_F(EngineTest, AFailedUploadLeavesTheOldTableServing) {
  ASSERT_TRUE(TryPut("t", 10).ok());
  device_->fail_uploads = true;
  EXPECT_TRUE(Fails(TryPut("t", 20), kUnavailable, "table 't': the device failed"));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_EQ(engine_->Status().table_bytes, 10);
}

TEST_F(EngineTest, AFailedAllocationIsNotALackOfCapacity) {
  Put("t", 10);
  Put("t", 10);
  device_->fail_allocations = true;
  EXPECT_TRUE(Fails(TryPut("t", 10), kUnavailable, "the device failed"));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_EQ(engine_->Status().table_bytes, 20);
}

TEST_F(EngineTest, AFailedLaunchFailsEveryLaterCall) {
  ASSERT_TRUE(TryPut("t", 10).ok());
  device_->fail_launches = true;
  EXPECT_TRUE(Fails(TryPut("needs_clusters", 300 * kKiB), kUnavailable, "device failed"));
  device_->fail_launches = false;
  EXPECT_TRUE(Fails(Gather(), kUnavailable, "device failed"));
  EXPECT_TRUE(Fails(Gather({{DType::kInt32, {0}}, {}}), kUnavailable));
  EXPECT_TRUE(Fails(TryPut("t", 10), kUnavailable, "device failed"));
  EXPECT_EQ(engine_->List().generation, 1);
}

TEST_F(EngineTest, HasANewCatalogIdAfterARestart) {
  const std::string before = engine_->catalog_id();
  Restart({});
  EXPECT_NE(engine_->catalog_id(), before);
}

TEST_F(EngineTest, BoundsTheRowNumbersOfAllOfARequestsKeys) {
  Start(/*blocks=*/2, {.max_inflight_bytes = kMiB});
  const std::array<uint32_t, 2> row_and_key = {0, 7};
  Must(PutTable(*engine_, {.name = "t", .spec = {DType::kFloat32, {1}}, .schema = {DType::kUint32}},
                std::as_bytes(std::span(row_and_key))));
  const std::vector<uint8_t> keys(100'000, 7);
  const auto pool = [&](size_t times) {
    const engine::LookupSpec one(PoolRequest{"t", ViewOf(keys, {1000, 100})});
    return engine_->Lookup(std::vector(times, one)).status();
  };
  EXPECT_TRUE(pool(2).ok());
  EXPECT_TRUE(Fails(pool(3), absl::StatusCode::kResourceExhausted, "row numbers is 1200000"));
}

}  // namespace
}  // namespace lutd::test
