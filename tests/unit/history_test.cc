// What can be undone, and what a change costs: the same in every store.
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "common/crc32.h"
#include "server/store/memory_store.h"
#include "tests/support/lasting_store.h"
#include "tests/support/reference.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

// The parameter says whether the store is a lasting one.
class HistoryTest : public EngineFixture, public testing::WithParamInterface<bool> {
 protected:
  using Kept = std::vector<uint64_t>;

  ~HistoryTest() override { engine_.reset(); }  // Before its folder goes.

  FaultyBackend& Open(const store::Retention& retention = {}) {
    return Start(/*blocks=*/2, {.max_inflight_bytes = kMiB},
                 GetParam()
                     ? Must(OpenLastingStore(folder_, {retention.versions, retention.deleted}))
                     : store::MakeMemoryStore(retention));
  }

  absl::Status Purge(const std::string& name = "t") {
    return Commit(*engine_, [&](auto& change) { return change.Delete(name, {}, /*purge=*/true); });
  }

  absl::Status RollBackBoth(uint64_t generation) {
    return Commit(*engine_, [&](auto& change) {
      Must(change.RollBack("t", generation));
      return change.RollBack("u", generation);
    });
  }

  absl::Status PutCurve(const Grid& grid, bool drop_grid = false) {
    const std::array values = {0.0F, 1.0F};
    const TensorView table = ViewOf(values);
    return PutTable(*engine_,
                    {.name = "t", .spec = table.spec, .grid = grid, .drop_grid = drop_grid},
                    table.bytes)
        .status();
  }

  const ScratchFolder folder_;
};

TEST_P(HistoryTest, ARollbackBringsBackADeletedTable) {
  Open();
  const Tensor first = Put("t", 3);
  const Tensor second = Put("t", 5);
  DeleteTable(*engine_, "t");
  EXPECT_TRUE(engine_->List().tables.empty());
  const Listing deleted = Must(engine_->ListDeleted());
  ASSERT_EQ(deleted.tables.size(), 1);
  EXPECT_EQ(deleted.tables[0].generation, 3);
  EXPECT_EQ(deleted.tables[0].spec, second.spec);
  EXPECT_EQ(Must(engine_->Versions("t"))[0].end_generation, 3);
  EXPECT_TRUE(Fails(Commit(*engine_, [](auto& change) { return change.Delete("t"); }), kNotFound));

  Must(RollBack());
  EXPECT_TRUE(Same(Read(), second));
  EXPECT_TRUE(Must(engine_->ListDeleted()).tables.empty());
  EXPECT_TRUE(Fails(RollBack(3), kNotFound, "only of 1, 2, 4"));
  Must(RollBack(1));
  EXPECT_TRUE(Same(Read(), first));
}

TEST_P(HistoryTest, APutUnderTheNameOfADeletedTableCanBeUndone) {
  Open();
  const Tensor deleted = Put("t", 3);
  DeleteTable(*engine_, "t");
  Put("t", 5);
  Must(RollBack());
  EXPECT_TRUE(Same(Read(), deleted));
}

TEST_P(HistoryTest, APurgeLeavesNothingToGoBackTo) {
  Open();
  Put("t", 3);
  Put("u", 3);
  DeleteTable(*engine_, "u");
  for (const char* name : {"t", "u"}) {
    Must(Must(engine_->Read({.at_generation = 2}))->Find(name));
    Must(Purge(name));
    EXPECT_TRUE(Fails(Must(engine_->Read({.at_generation = 2}))->Find(name), kNotFound));
    EXPECT_TRUE(Fails(engine_->Versions(name), kNotFound));
    EXPECT_TRUE(Fails(Purge(name), kNotFound));
  }
  EXPECT_TRUE(Fails(RollBack(), kNotFound));
  EXPECT_TRUE(Must(engine_->ListDeleted()).tables.empty());
  Put("t", 1);
  EXPECT_EQ(KeptGenerations(), Kept{6});
}

TEST_P(HistoryTest, ADeletedTableExpires) {
  Open({.deleted = std::chrono::milliseconds(50)});
  Put("t", 3);
  DeleteTable(*engine_, "t");
  EXPECT_TRUE(Eventually([&] { return Must(engine_->ListDeleted()).tables.empty(); }));
  EXPECT_TRUE(Fails(RollBack(), kNotFound));
  const Tensor table = Put("t", 3);
  EXPECT_EQ(KeptGenerations(), Kept{3});
  EXPECT_TRUE(Same(Read(), table));
}

TEST_P(HistoryTest, OnlyPutsPushOutAPut) {
  Open({.versions = 2});
  const Tensor yesterday = Put("t", 100'000);
  const Tensor patched = Patch(Patch(yesterday, 1), 1);
  Tensor table = Put("t", 100'000);
  for (int i = 0; i < 6; ++i) table = Patch(table, 1);
  EXPECT_EQ(KeptGenerations(), (Kept{10, 9, 4, 3, 1}));
  for (int i = 0; i < 3; ++i) Must(RollBack(3));
  EXPECT_TRUE(Same(Read(), patched));
  Must(RollBack(1));
  EXPECT_TRUE(Same(Read(), yesterday));
  Put("t", 1);
  EXPECT_EQ(KeptGenerations(), (Kept{15, 14, 4}));
}

TEST_P(HistoryTest, ARollbackNeverGuesses) {
  Open({.versions = 1});
  Patch(Patch(Put("t", 10), 1), 1);
  EXPECT_EQ(KeptGenerations(), (Kept{3, 1}));
  EXPECT_TRUE(Fails(RollBack(), kNotFound, "no version of generation 2 is kept, only of 1, 3"));
  EXPECT_TRUE(Fails(RollBack(2), kNotFound));
  EXPECT_TRUE(Fails(RollBack(4), kNotFound, "the catalog is at 3"));
}

TEST_P(HistoryTest, TablesGoBackTogetherToOneGeneration) {
  Open();
  const Tensor t = Put("t", 10);
  const Tensor u = Put("u", 20);
  Put("other", 1);
  const Tensor later = Put("t", 30);
  DeleteTable(*engine_, "u");
  EXPECT_TRUE(Fails(RollBackBoth(1), kNotFound, "table 'u'"));
  EXPECT_TRUE(Same(Read("t"), later));
  Must(RollBackBoth(3));
  EXPECT_EQ(engine_->List().generation, 6);
  EXPECT_TRUE(Same(Read("t"), t));
  EXPECT_TRUE(Same(Read("u"), u));
}

TEST_P(HistoryTest, AConditionHoldsOnlyInItsCatalog) {
  Open();
  Put("t", 1);
  const auto roll_back = [&](const engine::Condition& condition) {
    return Commit(*engine_, [&](auto& change) { return change.RollBack("t", 1, condition); });
  };
  EXPECT_TRUE(Fails(roll_back({1, "another"}), kAborted, "of catalog 'another'"));
  Must(roll_back({1, engine_->catalog_id()}));
  Must(roll_back({2}));
  DeleteTable(*engine_, "t");
  Must(roll_back({0, "another"}));
}

TEST_P(HistoryTest, APutDropsAGridOnlyIfItSaysSo) {
  Open();
  const Grid grid{.axes = {{Range{300, 900}}}, .outside = Outside::kNan, .color = true};
  Must(PutCurve(grid));
  EXPECT_TRUE(Fails(PutCurve({}), kFailedPrecondition, "drop_grid"));
  EXPECT_TRUE(Fails(PutCurve({.outside = Outside::kClamp}), kFailedPrecondition));
  EXPECT_TRUE(Fails(PutCurve(grid, /*drop_grid=*/true), kInvalidArgument));
  Must(PutCurve({}, /*drop_grid=*/true));
  Must(PutCurve({}));
  Must(RollBack(1));
  EXPECT_EQ(CurrentVersion(*engine_, "t")->grid(), grid);
  DeleteTable(*engine_, "t");
  EXPECT_EQ(Must(engine_->ListDeleted()).tables.at(0).outside, Outside::kNan);
  Must(PutCurve({}));
}

TEST_P(HistoryTest, OnlyTheChunksThatDifferPassThroughTheHost) {
  FaultyBackend& device = Open();
  const Tensor first = Put("t", 40'001, 100);
  const Tensor second = Patch(first, 1);  // Also sets up the copies within the device.
  device.moved_bytes = 0;
  const Tensor third = Patch(second, 3);
  Must(RollBack(1));
  Must(RollBack(3));
  EXPECT_LT(device.moved_bytes, kMiB);
  EXPECT_TRUE(Same(Read(), third));
  EXPECT_EQ(engine_->Status().counters.lookups_device_memory, 0);
}

TEST_P(HistoryTest, EveryKeptVersionComesBackAfterRandomChanges) {
  Open({.versions = 2});
  std::map<uint64_t, Tensor> versions;  // By generation.
  Tensor table = versions[1] = Put("t", 5000, 70);
  for (uint64_t generation = 2; generation <= 120; ++generation) {
    SCOPED_TRACE(generation);
    if (random_.OneIn(5)) {
      // Mostly the same rows, so that the put shares chunks.
      const Tensor before = std::exchange(table, random_.Table(1 + random_.Below(9000), 70));
      std::copy_n(before.bytes.begin(),
                  random_.Below(std::min(before.bytes.size(), table.bytes.size())),
                  table.bytes.begin());
      Must(PutTable(*engine_, "t", table.view()));
    } else if (random_.OneIn(2)) {
      table = Patch(table, random_.Size(40));
    } else {
      const uint64_t earlier = random_.Pick(KeptGenerations());
      Must(RollBack(earlier));
      table = versions.at(earlier);
    }
    versions[generation] = table;
    ASSERT_TRUE(Same(Read(), table));
    ASSERT_EQ(CurrentVersion(*engine_, "t")->crc32(), Crc32(table.bytes));
    if (GetParam() && random_.OneIn(4)) {
      engine_.reset();
      Open({.versions = 2});
      ASSERT_TRUE(Same(Read(), table));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, HistoryTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "lasting" : "memory"; });

}  // namespace
}  // namespace lutd::test
