#include "server/engine/engine.h"

#include <gtest/gtest.h>

#include <future>
#include <string>
#include <thread>
#include <vector>

#include "kernels/backend/host/host_backend.h"
#include "lutd/limits.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/put.h"
#include "tests/support/random.h"

namespace lutd::test {
namespace {

using absl::StatusCode;

class EngineTest : public testing::Test {
 protected:
  void SetUp() override { Start({}); }

  void Start(const engine::EngineOptions& options) {
    engine_ = Must(engine::Engine::Start(backend::MakeHostBackend({.blocks = 4}),
                                         store::MakeMemoryStore(), options));
  }

  FaultyBackend& StartOnFaultyDevice() {
    auto backend = std::make_unique<FaultyBackend>(backend::MakeHostBackend({.blocks = 4}));
    FaultyBackend& device = *backend;
    engine_ = Must(engine::Engine::Start(std::move(backend), store::MakeMemoryStore(), {}));
    return device;
  }

  absl::StatusOr<uint64_t> Put(const engine::PutSpec& put, std::span<const std::byte> bytes) {
    return PutTable(*engine_, put, bytes);
  }

  absl::StatusOr<uint64_t> Put(const std::string& name, uint64_t rows, uint64_t row_bytes = 1) {
    const Tensor table = random_.Table(rows, row_bytes);
    return Put({name, table.spec}, table.bytes);
  }

  absl::Status Gather(const TensorView& indices, const Consistency& consistency = {}) {
    return engine_->Lookup(std::array{engine::LookupSpec{GatherRequest{"t", indices}}}, consistency)
        .status();
  }

  absl::Status Gather(const Consistency& consistency = {}) {
    return Gather(ViewOf(std::array{0}), consistency);
  }

  Random random_{1};
  std::unique_ptr<engine::Engine> engine_;
};

TEST_F(EngineTest, ChecksNames) {
  EXPECT_TRUE(Put(std::string(128, 'x'), 1).ok());
  EXPECT_TRUE(Put("Az09_.-", 1).ok());
  for (const std::string& name : {std::string(), std::string(129, 'x'), std::string("a b")}) {
    EXPECT_TRUE(Fails(Put(name, 1), StatusCode::kInvalidArgument, "not a table name"));
  }
  EXPECT_TRUE(Fails(Put("a\n'\xff", 1), StatusCode::kInvalidArgument, R"('a\n\'\xff')"));
}

TEST_F(EngineTest, ChecksTablesBeforeItAllocates) {
  const auto put = [&](TensorSpec spec) { return engine_->Begin().Put({"t", std::move(spec)}); };
  constexpr uint64_t kHuge = uint64_t{1} << 62;
  EXPECT_TRUE(put({DType::kUint8, {1, kMaxRowBytes}}).ok());
  EXPECT_TRUE(put({DType::kUint8, Shape(8, 1)}).ok());
  EXPECT_TRUE(Fails(put({DType::kUint8, {1, kMaxRowBytes + 1}}), StatusCode::kResourceExhausted,
                    "table 't': the size of a row in bytes is 1048577; the limit is 1048576"));
  EXPECT_TRUE(Fails(put({DType::kUint8, Shape(9, 1)}), StatusCode::kResourceExhausted, "rank"));
  EXPECT_TRUE(Fails(put({DType::kInt32, {kHuge}}), StatusCode::kResourceExhausted, "no room"));
  EXPECT_TRUE(Fails(put({DType::kInt32, {1, kHuge, 4}}), StatusCode::kResourceExhausted, "row"));
  EXPECT_TRUE(Fails(put({DType::kUint8, {UINT64_MAX, 0}}), StatusCode::kInvalidArgument, "axis"));
  EXPECT_TRUE(Fails(put({DType::kUint8, {}}), StatusCode::kInvalidArgument, "scalar"));
  EXPECT_TRUE(Fails(put({DType::kRecord, {1}}), StatusCode::kInvalidArgument, "at least 1 byte"));
  EXPECT_TRUE(Fails(put({DType::kUint8, {1}, {4}}), StatusCode::kInvalidArgument, "record"));
  EXPECT_TRUE(Fails(put({DType::kRecord, {1}, {4, std::string(8193, ' ')}}),
                    StatusCode::kResourceExhausted, "description"));
  EXPECT_EQ(engine_->Status().table_bytes, 0);
}

TEST_F(EngineTest, ChecksLengthAndCrc) {
  const auto digits = std::as_bytes(std::span("123456789", 9));
  const TensorSpec spec{DType::kUint8, {9}};
  EXPECT_TRUE(Fails(Put({"t", spec}, digits.first(8)), StatusCode::kInvalidArgument, "but 8"));
  EXPECT_TRUE(
      Fails(Put({"t", {DType::kUint8, {8}}}, digits), StatusCode::kInvalidArgument, "but 9"));
  EXPECT_TRUE(Fails(Put({"t", spec, 1}, digits), StatusCode::kInvalidArgument, "cbf43926"));
  EXPECT_EQ(Must(Put({"t", spec, 0xcbf43926}, digits)), 1);
}

TEST_F(EngineTest, RefusesMalformedTransactions) {
  EXPECT_TRUE(Fails(engine_->Commit(engine_->Begin()), StatusCode::kInvalidArgument, "one change"));
  EXPECT_TRUE(Fails(engine_->Begin().Append({}), StatusCode::kInvalidArgument, "follow a put"));
  engine::Transaction twice = engine_->Begin();
  Must(twice.Delete("t"));
  EXPECT_TRUE(Fails(twice.Delete("t"), StatusCode::kInvalidArgument, "only once"));
}

TEST_F(EngineTest, BoundsTheNumberOfTables) {
  engine::Transaction fill = engine_->Begin();
  for (uint64_t i = 0; i < kMaxTables; ++i) Must(fill.Put({std::to_string(i), {.shape = {0}}}));
  Must(engine_->Commit(std::move(fill)));
  EXPECT_TRUE(Fails(Put("t", 1), StatusCode::kResourceExhausted, "4097 tables"));
  EXPECT_TRUE(Put("0", 1).ok());

  engine::Transaction trade = engine_->Begin();
  Must(trade.Put({"t", {.shape = {0}}}));
  Must(trade.Delete("0"));
  EXPECT_TRUE(engine_->Commit(std::move(trade)).ok());
}

TEST_F(EngineTest, ChecksRequests) {
  Start({.max_read_bytes = 4 * kKiB});
  Must(Put("t", 4, kKiB));
  EXPECT_TRUE(Gather(ViewOf(std::array<int, 4>{})).ok());
  EXPECT_TRUE(Fails(Gather(ViewOf(std::array<int, 5>{})), StatusCode::kResourceExhausted, "5120"));
  EXPECT_TRUE(Fails(Gather(ViewOf(std::array{0.0})), StatusCode::kInvalidArgument, "float64[1]"));
  EXPECT_TRUE(Fails(Gather(ViewOf(std::array{false})), StatusCode::kInvalidArgument, "integers"));
  EXPECT_TRUE(Fails(Gather({{DType::kInt32, {uint64_t{1} << 62}}, {}}),
                    StatusCode::kInvalidArgument, "but 0 were given"));

  std::vector<engine::LookupSpec> gathers;
  EXPECT_TRUE(Fails(engine_->Lookup(gathers), StatusCode::kInvalidArgument, "at least one"));
  gathers.resize(kMaxLookupsPerRequest + 1,
                 engine::LookupSpec(GatherRequest{"t", {{DType::kInt32, {0}}, {}}}));
  EXPECT_TRUE(Fails(engine_->Lookup(gathers), StatusCode::kResourceExhausted, "1025"));
}

TEST_F(EngineTest, ChecksGenerations) {
  Must(Put("t", 1));
  Must(Put("t", 0));
  EXPECT_TRUE(Fails(Gather({.min_generation = 2}), StatusCode::kOutOfRange));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_TRUE(Fails(Gather({.at_generation = 0}), StatusCode::kNotFound));
  EXPECT_TRUE(Fails(Gather({.min_generation = 3}), StatusCode::kUnavailable, "is at 2"));
  EXPECT_TRUE(Fails(Gather({.at_generation = 3}), StatusCode::kUnavailable, "is at 2"));
  EXPECT_TRUE(Fails(Gather({2, 1}), StatusCode::kInvalidArgument, "before min_generation"));
}

TEST_F(EngineTest, FreesAReplacedTableInTimeWithoutBeingAsked) {
  Start({.retain_for = std::chrono::milliseconds(20)});
  Must(Put("t", 1000));
  Must(Put("t", 10));
  while (engine_->Status().table_bytes != 10) std::this_thread::yield();
  EXPECT_TRUE(Fails(Gather({.at_generation = 1}), StatusCode::kFailedPrecondition, "expired"));
}

TEST_F(EngineTest, KeepsReplacedTablesWithinTheirBudget) {
  Start({.retain_for = std::chrono::hours(1), .max_retained_bytes = 250 * kKiB});
  for (int i = 0; i < 4; ++i) Must(Put("t", 100 * kKiB));
  EXPECT_EQ(engine_->Status().table_bytes, 300 * kKiB);
  EXPECT_TRUE(Gather({.at_generation = 2}).ok());
  EXPECT_TRUE(Fails(Gather({.at_generation = 1}), StatusCode::kFailedPrecondition));
}

TEST_F(EngineTest, ReplacedTablesMakeWayOnlyIfThatIsEnough) {
  Start({.max_table_bytes = 1000, .retain_for = std::chrono::hours(1)});
  Must(Put("t", 400));
  Must(Put("t", 400));
  EXPECT_TRUE(Fails(Put("t", 601), StatusCode::kResourceExhausted, "the limit is 1000"));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_EQ(Must(Put("t", 600)), 3);
  EXPECT_TRUE(Fails(Gather({.at_generation = 1}), StatusCode::kFailedPrecondition));
}

TEST_F(EngineTest, ASwapWaitsForTheLastReaderOfAReplacedTable) {
  Start({.max_table_bytes = 1000, .retain_for = std::chrono::hours(1)});
  Must(Put("t", 500));
  engine::Snapshot reader = Must(engine_->Read());
  Must(Put("t", 500));
  auto swap = std::async(std::launch::async, [&] { return Put("t", 500); });
  while (engine_->Read({.at_generation = 1}).ok()) std::this_thread::yield();
  reader.reset();
  EXPECT_EQ(Must(swap.get()), 3);
}

TEST_F(EngineTest, SendsNothingForACallerThatGaveUp) {
  Must(Put("t", 1));
  const std::array index = {0};
  const std::array gathers = {engine::LookupSpec{GatherRequest{"t", ViewOf(index)}}};
  EXPECT_TRUE(Fails(engine_->Lookup(gathers, {}, {[] { return true; }}), StatusCode::kCancelled));
  EXPECT_EQ(engine_->Status().counters.lookups_per_sm, 0);
}

TEST_F(EngineTest, AFailedUploadLeavesTheOldTableServing) {
  FaultyBackend& device = StartOnFaultyDevice();
  ASSERT_TRUE(Put("t", 10).ok());
  device.fail_uploads = true;
  EXPECT_TRUE(Fails(Put("t", 20), StatusCode::kUnavailable, "table 't': the device failed"));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_EQ(engine_->Status().table_bytes, 10);
}

TEST_F(EngineTest, AFailedAllocationIsNotALackOfRoom) {
  FaultyBackend& device = StartOnFaultyDevice();
  Must(Put("t", 10));
  Must(Put("t", 10));
  device.fail_allocations = true;
  EXPECT_TRUE(Fails(Put("t", 10), StatusCode::kUnavailable, "the device failed"));
  EXPECT_TRUE(Gather({.at_generation = 1}).ok());
  EXPECT_EQ(engine_->Status().table_bytes, 20);
}

TEST_F(EngineTest, AFailedLaunchFailsEveryLaterCall) {
  FaultyBackend& device = StartOnFaultyDevice();
  ASSERT_TRUE(Put("t", 10).ok());
  device.fail_launches = true;
  EXPECT_TRUE(Fails(Put("needs_clusters", 300 * kKiB), StatusCode::kUnavailable, "device failed"));
  device.fail_launches = false;
  EXPECT_TRUE(Fails(Gather(), StatusCode::kUnavailable, "device failed"));
  EXPECT_TRUE(Fails(Gather({{DType::kInt32, {0}}, {}}), StatusCode::kUnavailable));
  EXPECT_TRUE(Fails(Put("t", 10), StatusCode::kUnavailable, "device failed"));
  EXPECT_EQ(engine_->List().generation, 1);
}

TEST_F(EngineTest, HasANewCatalogIdAfterARestart) {
  const std::string before = engine_->catalog_id();
  Start({});
  EXPECT_NE(engine_->catalog_id(), before);
}

}  // namespace
}  // namespace lutd::test
