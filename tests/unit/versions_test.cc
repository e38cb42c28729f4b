// Patches, rollbacks, history and watches, in the engine.
#include <gtest/gtest.h>

#include <future>
#include <vector>

#include "kernels/backend/host/host_backend.h"
#include "lutd/limits.h"
#include "server/engine/catalog/watch.h"
#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/put.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

namespace lutd::test {
namespace {

using absl::StatusCode;
using Generations = std::vector<uint64_t>;

class VersionsTest : public testing::Test {
 protected:
  void SetUp() override { Start(store::MakeMemoryStore(3)); }

  void Start(std::unique_ptr<store::Store> store, const engine::EngineOptions& options = {}) {
    engine_ = Must(
        engine::Engine::Start(backend::MakeHostBackend({.blocks = 2}), std::move(store), options));
  }

  Tensor Put(const std::string& name, uint64_t rows, uint64_t row_bytes = 1) {
    Tensor table = random_.Table(rows, row_bytes);
    Must(PutTable(*engine_, {name, table.spec}, table.bytes));
    return table;
  }

  absl::Status Commit(const auto& add) {
    engine::Transaction transaction = engine_->Begin();
    LUTD_RETURN_IF_ERROR(add(transaction));
    return engine_->Commit(std::move(transaction)).status();
  }
  absl::Status Patch(const engine::PatchSpec& patch) {
    return Commit([&](engine::Transaction& transaction) { return transaction.PatchRows(patch); });
  }
  absl::Status RollBack(uint64_t generation = 0) {
    return Commit(
        [&](engine::Transaction& transaction) { return transaction.RollBack("t", generation); });
  }
  void Delete(const std::string& name) {
    Must(Commit([&](engine::Transaction& transaction) { return transaction.Delete(name); }));
  }

  std::shared_ptr<const engine::Version> Current() {
    return Must(Must(engine_->Read())->Find("t"))->version;
  }

  Generations Kept(const std::string& name = "t") {
    Generations kept;
    for (const VersionInfo& version : Must(engine_->Versions(name)))
      kept.push_back(version.generation);
    return kept;
  }

  Random random_{1};
  std::unique_ptr<engine::Engine> engine_;
};

TEST_F(VersionsTest, APatchReplacesRowsThatStraddleChunks) {
  const Tensor table = Put("t", 5, 700'001);
  const std::vector<int64_t> which = {1, -1, 2, 1};
  const Tensor indices{ViewOf(which).spec,
                       {ViewOf(which).bytes.begin(), ViewOf(which).bytes.end()}};
  const Tensor rows = random_.Table(4, 700'001);
  Must(Patch({"t", indices.view(), rows.view()}));
  EXPECT_TRUE(Same(ReadBack(*Current()), ReferencePatch(table, indices, rows)));
}

TEST_F(VersionsTest, ABadPatchChangesNothing) {
  const std::array<float, 4> table = {1, 2, 3, 4};
  Must(PutTable(*engine_, {"t", ViewOf(table).spec}, ViewOf(table).bytes));
  const std::array<float, 1> row = {9};
  const std::array zero = {0};
  const auto at = [&](auto index) { return Patch({"t", ViewOf(std::array{index}), ViewOf(row)}); };
  EXPECT_TRUE(Fails(at(4), StatusCode::kOutOfRange, "table 't': index 4 at position 0 "));
  EXPECT_TRUE(Fails(at(-5), StatusCode::kOutOfRange, "index -5 "));
  EXPECT_TRUE(Fails(at(INT64_MIN), StatusCode::kOutOfRange));
  EXPECT_TRUE(Fails(at(UINT64_MAX), StatusCode::kOutOfRange));
  EXPECT_TRUE(Fails(at(1.0), StatusCode::kInvalidArgument, "must be integers"));
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(zero), ViewOf(zero)}), StatusCode::kInvalidArgument,
                    "must be float32[1], but are int32[1]"));
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(zero), ViewOf(table)}), StatusCode::kInvalidArgument));
  EXPECT_TRUE(
      Fails(Patch({"t", ViewOf(zero), ViewOf(row), 7}), StatusCode::kInvalidArgument, "CRC-32"));
  EXPECT_TRUE(Fails(Patch({"u", ViewOf(zero), ViewOf(row)}), StatusCode::kNotFound));
  EXPECT_TRUE(
      Fails(Patch({"t", ViewOf(zero), ViewOf(table), std::nullopt, 5}), StatusCode::kAborted));
  const std::vector<uint8_t> many(kMaxPatchBytes / kPatchBytesPerIndex);
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(many), ViewOf(many)}), StatusCode::kResourceExhausted));
  EXPECT_EQ(Kept(), Generations{1});
  EXPECT_EQ(engine_->Status().table_bytes, sizeof table);
}

TEST_F(VersionsTest, ConcurrentPatchesAllCount) {
  const std::vector<int> zeros(64);
  Must(PutTable(*engine_, {"t", ViewOf(zeros).spec}, ViewOf(zeros).bytes));
  std::vector<std::future<absl::Status>> patches(64);
  for (int row = 0; row < 64; ++row) {
    patches[row] = std::async(std::launch::async, [row, this] {
      return Patch({"t", ViewOf(std::array{row}), ViewOf(std::array{row + 1})});
    });
  }
  for (auto& patch : patches) Must(patch.get());
  const Tensor table = ReadBack(*Current());
  for (int row = 0; row < 64; ++row) EXPECT_EQ(table.values<int>()[row], row + 1);
}

TEST_F(VersionsTest, PatchesAndRollbacksCarryTheGridAndTheHotRows) {
  const std::array<float, 3> table = {1, 2, 3};
  const store::TableHeader header{ViewOf(table).spec, {{{Knots{0, 1, 5}}}}, {1, 2}};
  Must(PutTable(*engine_,
                {.name = "t", .spec = header.spec, .grid = header.grid, .hot = header.hot},
                ViewOf(table).bytes));
  Must(Patch({"t", ViewOf(std::array{0}), ViewOf(std::array{9.0F})}));
  EXPECT_EQ(Current()->header(), header);
  Put("t", 10);
  Must(RollBack(1));
  EXPECT_EQ(Current()->header(), header);
  EXPECT_TRUE(Same(ReadBack(*Current()), ViewOf(table)));
}

TEST_F(VersionsTest, KeepsTheLastFewAndForgetsADeletedTable) {
  EXPECT_TRUE(Fails(RollBack(), StatusCode::kNotFound, "no table named 't'"));
  Put("t", 1);
  EXPECT_TRUE(Fails(RollBack(), StatusCode::kNotFound, "no earlier version"));
  Put("other", 1);
  const Tensor third = Put("t", 3);
  Put("t", 4);
  Must(RollBack());
  EXPECT_TRUE(Same(ReadBack(*Current()), third));
  EXPECT_EQ(Kept(), (Generations{5, 4, 3}));
  EXPECT_EQ(Must(engine_->Versions("t"))[0].origin, Origin::kRollback);
  EXPECT_TRUE(Fails(RollBack(1), StatusCode::kNotFound, "only of 3, 4, 5"));
  Delete("t");
  EXPECT_TRUE(Fails(engine_->Versions("t"), StatusCode::kNotFound));
  Put("t", 1);
  EXPECT_EQ(Kept(), Generations{7});
}

TEST_F(VersionsTest, InMemoryEarlierVersionsMakeWayForNewTables) {
  Start(store::MakeMemoryStore(3), {.max_table_bytes = 400});
  for (int swap = 0; swap < 3; ++swap) Put("t", 100);
  Put("u", 200);
  EXPECT_EQ(Kept(), (Generations{3, 2}));
}

TEST_F(VersionsTest, InMemoryARollbackNeedsNoRoom) {
  Start(store::MakeMemoryStore(3), {.max_table_bytes = 250});
  const Tensor first = Put("t", 100);
  Put("t", 100);
  for (int time = 0; time < 3; ++time) Must(RollBack());
  EXPECT_TRUE(Same(ReadBack(*Current()), first));
  EXPECT_EQ(Kept(), (Generations{5, 4, 3}));
  EXPECT_TRUE(
      Fails(engine_->Begin().Put({"u", {DType::kUint8, {151}}}), StatusCode::kResourceExhausted));
  EXPECT_EQ(Kept(), (Generations{5, 4, 3}));
  Put("u", 150);
}

TEST_F(VersionsTest, InMemoryEarlierVersionsHaveABudget) {
  Start(store::MakeMemoryStore(9, /*max_replaced_bytes=*/250));
  for (int swap = 0; swap < 4; ++swap) Put("t", 100);
  for (int swap = 0; swap < 2; ++swap) Put("large", 1000);
  EXPECT_EQ(Kept(), (Generations{4, 3, 2}));
  EXPECT_EQ(Kept("large"), Generations{6});
}

TEST_F(VersionsTest, AWatchSumsUpWhatItMissed) {
  engine::Watch watch({"a", "b", "c"}, {{"b", 99}});
  const auto next = [&] { return watch.CatchUp(*Must(engine_->Read()), "id"); };
  for (const char* name : {"a", "a", "c", "unwatched"}) Put(name, 1);
  Delete("c");
  const WatchEvent event = next();
  EXPECT_EQ(event.generation, 5);
  ASSERT_EQ(event.changed.size(), 1);
  EXPECT_EQ(event.changed[0].generation, 2);
  EXPECT_EQ(event.deleted, std::vector<std::string>{"b"});
  Put("unwatched", 1);
  const WatchEvent quiet = next();
  EXPECT_TRUE(quiet.changed.empty() && quiet.deleted.empty());
}

}  // namespace
}  // namespace lutd::test
