// Patches, rollbacks, history and watches, in the engine.
#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <optional>
#include <vector>

#include "common/tensors.h"
#include "lutd/limits.h"
#include "server/store/memory_store.h"
#include "tests/support/reference.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

using Generations = std::vector<uint64_t>;

class VersionsTest : public EngineFixture {
 protected:
  VersionsTest() { Restart(store::MakeMemoryStore({.versions = 3})); }

  void Restart(std::unique_ptr<store::Store> store, const engine::EngineOptions& options = {}) {
    Start(/*blocks=*/2, options, std::move(store));
  }
};

TEST_F(VersionsTest, APatchReplacesRowsThatStraddleChunks) {
  const Tensor table = Put("t", 5, 700'001);
  const Tensor indices = CopyOf(ViewOf(std::array<int64_t, 4>{1, -1, 2, 1}));
  const Tensor rows = random_.Table(4, 700'001);
  Must(Patch({"t", indices.view(), rows.view()}));
  EXPECT_TRUE(Same(Read(), ReferencePatch(table, indices, rows)));
}

TEST_F(VersionsTest, ABadPatchChangesNothing) {
  const std::array<float, 4> table = {1, 2, 3, 4};
  Must(PutTable(*engine_, "t", ViewOf(table)));
  const std::array<float, 1> row = {9};
  const std::array zero = {0};
  const auto at = [&](auto index) { return Patch({"t", ViewOf(std::array{index}), ViewOf(row)}); };
  EXPECT_TRUE(Fails(at(4), kOutOfRange, "table 't': index 4 at position 0 "));
  EXPECT_TRUE(Fails(at(-5), kOutOfRange, "index -5 "));
  EXPECT_TRUE(Fails(at(INT64_MIN), kOutOfRange));
  EXPECT_TRUE(Fails(at(UINT64_MAX), kOutOfRange));
  EXPECT_TRUE(Fails(at(1.0), kInvalidArgument, "must be integers"));
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(zero), ViewOf(zero)}), kInvalidArgument,
                    "must be float32[1], but are int32[1]"));
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(zero), ViewOf(table)}), kInvalidArgument));
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(zero), ViewOf(row), 7}), kInvalidArgument, "CRC-32"));
  EXPECT_TRUE(Fails(Patch({"u", ViewOf(zero), ViewOf(row)}), kNotFound));
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(zero), ViewOf(table), std::nullopt, {5}}), kAborted));
  const std::vector<uint8_t> many(kMaxPatchBytes / kPatchBytesPerIndex);
  EXPECT_TRUE(Fails(Patch({"t", ViewOf(many), ViewOf(many)}), kResourceExhausted));
  EXPECT_EQ(KeptGenerations(), Generations{1});
  EXPECT_EQ(engine_->Status().table_bytes, sizeof table);
}

TEST_F(VersionsTest, ConcurrentPatchesAllCount) {
  const std::vector<int> zeros(64);
  Must(PutTable(*engine_, "t", ViewOf(zeros)));
  std::vector<std::future<absl::Status>> patches(64);
  for (int row = 0; row < 64; ++row) {
    patches[row] = std::async(std::launch::async, [row, this] {
      return Patch({"t", ViewOf(std::array{row}), ViewOf(std::array{row + 1})});
    });
  }
  for (auto& patch : patches) Must(patch.get());
  const Tensor table = Read();
  for (int row = 0; row < 64; ++row) EXPECT_EQ(table.values<int>()[row], row + 1);
}

TEST_F(VersionsTest, APatchByKeyThatWaitsHoldsUpNoCommitAndFollowsItsKey) {
  Restart(store::MakeMemoryStore(), {.max_inflight_bytes = kMiB});
  const auto put = [&](const std::array<int, 4>& rows_and_keys) {
    return PutTable(*engine_,
                    {.name = "t", .spec = {DType::kInt32, {2}}, .schema = {DType::kInt32}},
                    ViewOf(rows_and_keys).bytes);
  };
  Must(put({1, 2, 70, 80}));
  Put("wide", 1, kMiB - engine::Arena::kAlignmentBytes);
  std::optional all_memory = Must(LookUp(*engine_, GatherRequest{"wide", ViewOf(std::array{0})}));

  auto patch = std::async(std::launch::async, [this] {
    return Patch({"t", ViewOf(std::array{70}), ViewOf(std::array{9})});
  });
  ASSERT_TRUE(Eventually([&] { return engine_->Stats().requests == 1; }));
  Must(put({3, 4, 80, 70}));
  all_memory.reset();
  Must(patch.get());
  EXPECT_TRUE(std::ranges::equal(Read().bytes, ViewOf(std::array{3, 9, 80, 70}).bytes));
}

TEST_F(VersionsTest, PatchesAndRollbacksCarryTheGridAndTheHotRows) {
  const std::array<float, 3> table = {1, 2, 3};
  const store::TableHeader header{ViewOf(table).spec, {{{Knots{0, 1, 5}}}}, {1, 2}};
  Must(PutTable(*engine_,
                {.name = "t", .spec = header.spec, .grid = header.grid, .hot = header.hot},
                ViewOf(table).bytes));
  Must(Patch({"t", ViewOf(std::array{0}), ViewOf(std::array{9.0F})}));
  EXPECT_EQ(CurrentVersion(*engine_, "t")->header(), header);
  Must(PutTable(*engine_, {.name = "t", .spec = {DType::kUint8, {0}}, .drop_grid = true}, {}));
  Must(RollBack(1));
  EXPECT_EQ(CurrentVersion(*engine_, "t")->header(), header);
  EXPECT_TRUE(Same(Read(), ViewOf(table)));
}

TEST_F(VersionsTest, KeepsTheLastFew) {
  EXPECT_TRUE(Fails(RollBack(), kNotFound, "no table named 't'"));
  Put("t", 1);
  EXPECT_TRUE(Fails(RollBack(), kNotFound, "no earlier version"));
  Put("other", 1);
  const Tensor third = Put("t", 3);
  Put("t", 4);
  Put("t", 5);
  EXPECT_TRUE(Fails(RollBack(1), kNotFound, "only of 3, 4, 5"));
  Must(RollBack(3));
  EXPECT_TRUE(Same(Read(), third));
  EXPECT_EQ(Must(engine_->Versions("t"))[0].origin, Origin::kRollback);
}

TEST_F(VersionsTest, InMemoryEarlierVersionsAreDroppedForNewTables) {
  Restart(store::MakeMemoryStore({.versions = 3}), {.max_table_bytes = 400});
  for (int swap = 0; swap < 3; ++swap) Put("t", 100);
  Put("u", 200);
  EXPECT_EQ(KeptGenerations(), (Generations{3, 2}));
}

TEST_F(VersionsTest, InMemoryARollbackNeedsNoFreeBytes) {
  Restart(store::MakeMemoryStore({.versions = 3}), {.max_table_bytes = 250});
  const Tensor first = Put("t", 100);
  Put("t", 100);
  for (int time = 0; time < 3; ++time) Must(RollBack());
  EXPECT_TRUE(Same(Read(), first));
  EXPECT_TRUE(Fails(engine_->Begin().Put({"u", {DType::kUint8, {151}}}), kResourceExhausted));
  EXPECT_EQ(KeptGenerations(), (Generations{5, 4, 3, 2, 1}));
  Put("u", 150);
}

TEST_F(VersionsTest, InMemoryEarlierVersionsHaveABudget) {
  Restart(store::MakeMemoryStore({.versions = 9}, /*max_replaced_bytes=*/250'000));
  for (int swap = 0; swap < 4; ++swap) Put("t", 100'000);
  for (int swap = 0; swap < 2; ++swap) Put("large", 1'000'000);
  EXPECT_EQ(KeptGenerations(), (Generations{4, 3, 2}));
  EXPECT_EQ(KeptGenerations("large"), Generations{6});
  DeleteTable(*engine_, "t");
  EXPECT_EQ(KeptGenerations(), (Generations{4, 3}));
}

TEST_F(VersionsTest, InMemoryPatchedVersionsShareOneMaster) {
  Restart(store::MakeMemoryStore({.versions = 9}, /*max_replaced_bytes=*/250'000),
          {.max_retained_bytes = 0});
  const Tensor put = Put("t", 1'000'000);
  for (int row = 0; row < 800'000; row += 100'000) {
    Must(Patch({"t", ViewOf(std::array{row}), ViewOf(std::array<uint8_t, 1>{}, {1, 1})}));
  }
  EXPECT_EQ(engine_->Status().table_bytes, 1'000'000);
  EXPECT_LT(KeptGenerations().size(), 9);  // The budget takes patches first.
  Must(RollBack(1));
  EXPECT_TRUE(Same(Read(), put));
}

TEST_F(VersionsTest, InMemoryAnExpiredTableIsFreedWithoutACall) {
  Restart(store::MakeMemoryStore({.deleted = std::chrono::milliseconds(50)}),
          {.max_retained_bytes = 0});
  Put("t", 1000);
  DeleteTable(*engine_, "t");
  EXPECT_TRUE(Eventually([&] { return engine_->Status().table_bytes == 0; }));
}

}  // namespace
}  // namespace lutd::test
