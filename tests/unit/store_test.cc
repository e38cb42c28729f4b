// The SQLite store: tables come back from it unchanged, and damaged ones never do.
#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <numeric>
#include <string>

#include "common/crc32.h"
#include "kernels/backend/host/host_backend.h"
#include "server/engine/engine.h"
#include "server/store/repair.h"
#include "server/store/sql_store.h"
#include "server/store/version_record.h"
#include "tests/support/lasting_store.h"
#include "tests/support/scratch_folder.h"
#include "tests/unit/engine_fixture.h"

namespace lutd::test {
namespace {

class StoreTest : public EngineFixture {
 protected:
  ~StoreTest() override { engine_.reset(); }  // Before its folder goes.

  absl::Status Restart(const store::SqlOptions& options = {}) {
    engine_.reset();
    LUTD_ASSIGN_OR_RETURN(std::unique_ptr<store::Store> store, OpenLastingStore(folder_, options));
    LUTD_ASSIGN_OR_RETURN(
        engine_, engine::Engine::Start(backend::MakeHostBackend({.blocks = 1}), std::move(store),
                                       {.max_inflight_bytes = kMiB}));
    return absl::OkStatus();
  }

  std::string ReadFile() const {
    std::ifstream in(file_, std::ios::binary);
    std::string bytes(std::filesystem::file_size(file_), 0);
    in.read(bytes.data(), std::ssize(bytes));
    return bytes;
  }

  void WriteFile(const std::string& bytes) {
    engine_.reset();
    std::ofstream(file_, std::ios::binary) << bytes;
  }

  void Damage(const Tensor& table) {
    std::string bytes = ReadFile();
    bytes.at(bytes.find(reinterpret_cast<const char*>(table.bytes.data()), 0, 16)) ^= 1;
    WriteFile(bytes);
  }

  const ScratchFolder folder_;
  const std::filesystem::path file_ = folder_.path() / "lutd.db";
};

TEST_F(StoreTest, BringsBackTablesOnBothSidesOfAChunk) {
  Must(Restart());
  std::map<std::string, Tensor> tables;
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{1}, store::kStoredChunkBytes, kMiB - 1, 16 * kMiB + 1}) {
    tables[std::to_string(size)] = Put(std::to_string(size), size);
  }
  const std::string id = engine_->catalog_id();
  const std::vector<VersionInfo> history = Must(engine_->Versions("1"));
  Must(Restart());
  EXPECT_EQ(engine_->catalog_id(), id);
  EXPECT_EQ(engine_->List().generation, 5);
  EXPECT_EQ(Must(engine_->Versions("1")), history);
  for (const auto& [name, table] : tables) EXPECT_TRUE(Same(Read(name), table));
  for (const uint64_t earlier : {0, 4}) {
    EXPECT_TRUE(Fails(engine_->Read({.at_generation = earlier}), kFailedPrecondition));
  }
}

// The versions have the same rows, and most of their keys are the same too.
TEST_F(StoreTest, BringsBackKeysWithTheirRows) {
  Must(Restart());
  const Schema schema{DType::kInt32, true};
  constexpr int kRows = 20'000;
  std::vector<int> data(2 * kRows + 1);  // Row i holds i, and its key is kRows + 1 + i.
  std::iota(data.begin(), data.end(), 0);
  const auto put = [&] {
    Must(PutTable(*engine_, {.name = "t", .spec = {DType::kInt32, {kRows}}, .schema = schema},
                  ViewOf(data).bytes));
  };
  const std::array wanted = {kRows + 1, 2 * kRows, -9};
  const auto gives = [&](const std::array<int, 3>& right) {
    return Same(Must(ResultOf(LookUp(*engine_, GatherRequest{"t", ViewOf(wanted)}))),
                ViewOf(right));
  };
  put();
  Must(Patch({"t", ViewOf(std::array{kRows + 1}), ViewOf(std::array{-1})}));
  data.back() = -9;
  put();
  Must(Restart());
  EXPECT_EQ(engine_->List().tables[0].schema, schema);
  EXPECT_TRUE(gives({0, kRows, kRows - 1}));
  Must(RollBack());
  EXPECT_TRUE(gives({-1, kRows - 1, kRows}));
  Must(Restart());
  EXPECT_TRUE(gives({-1, kRows - 1, kRows}));
  EXPECT_EQ(Must(engine_->Versions("t")).back().schema, schema);
  DeleteTable(*engine_, "t");
  EXPECT_EQ(Must(engine_->ListDeleted({})).tables[0].schema, schema);
}

TEST_F(StoreTest, ARollbackBringsBackWhatTheSameBytesMeant) {
  Must(Restart());
  const Tensor packed = Put("t", 100, 12);
  Must(PutTable(*engine_,
                {.name = "t", .spec = packed.spec, .schema = {.quantization = Quantization::kInt8}},
                packed.bytes));
  Must(Restart());
  for (const TensorSpec& right :
       {TensorSpec{DType::kFloat32, {1, 4}}, {DType::kUint8, {1, 12}}, {DType::kFloat32, {1, 4}}}) {
    EXPECT_EQ(Must(ResultOf(LookUp(*engine_, GatherRequest{"t", ViewOf(std::array{0})}))).spec,
              right);
    Must(RollBack());
  }
}

TEST_F(StoreTest, KeepsTheGenerationOfAnEmptyCatalog) {
  Must(Restart());
  Put("t", 1);
  DeleteTable(*engine_, "t");
  Must(Restart());
  EXPECT_EQ(engine_->List().generation, 2);
  EXPECT_TRUE(engine_->List().tables.empty());
}

TEST_F(StoreTest, ARecordReadsBackExactly) {
  using Limits = std::numeric_limits<double>;
  const Knots knots = {-Limits::max(), -0.0, Limits::denorm_min(), 0.1, 1e23, Limits::max()};
  const Grid grid{
      {{knots}, {Range{1.0 / 3, 2}, Shaper{{-1, 1}, knots}}}, true, Outside::kNan, true};
  const Grid read_grid = Must(store::GridFromJson(store::GridToJson(grid)));
  EXPECT_EQ(read_grid, grid);
  EXPECT_TRUE(std::signbit(std::get<Knots>(read_grid.axes[0].positions)[1]));

  const TensorSpec spec{
      DType::kRecord, {INT64_MAX, 0}, {3, std::string("'; DROP \"\0\n\xc3\xa9", 13)}};
  const Schema schema{DType::kUint64, true, Quantization::kInt4};
  const store::VersionRecord record{
      {"t", UINT64_MAX},
      Origin::kPatch,
      {store::Now(), spec, 2, {1, 2}, UINT32_MAX, Outside::kNan, schema},
      {{{UINT64_MAX, UINT32_MAX}}, {{1, 2}, {3, 4}}}};
  const store::VersionRecord read = Must(store::VersionRecord::FromJson(record.ToJson()));
  EXPECT_EQ(read.summary.spec, spec);
  EXPECT_EQ(read.summary.schema, schema);
  EXPECT_EQ(read.ToJson(), record.ToJson());
  EXPECT_TRUE(Fails(store::VersionRecord::FromJson("{}"), kDataLoss));
}

TEST_F(StoreTest, TheFileStopsGrowing) {
  Must(Restart({.keep_versions = 2}));
  for (int swap = 0; swap < 20; ++swap) Put("t", kMiB);
  EXPECT_LT(std::filesystem::file_size(file_), 4 * kMiB);
}

// Otherwise a table that is swapped without pause would keep the purge waiting for ever.
TEST_F(StoreTest, APurgeDoesNotWaitForOtherTablesOldVersions) {
  Start(/*blocks=*/1, {.max_inflight_bytes = kMiB});
  const std::unique_ptr<store::Store> store = Must(OpenLastingStore(folder_, {.keep_versions = 1}));
  const auto put = [&](const std::string& name, uint64_t size_bytes) {
    Put(name, size_bytes);
    return store::Change{
        .name = name, .origin = Origin::kPut, .contents = {CurrentVersion(*engine_, name)}};
  };
  Must(store->Commit(std::array{put("a", kMiB), put("z", 100'000)}));
  Must(store->Commit(
      std::array{put("a", 1), store::Change{.name = "z", .origin = std::nullopt, .purge = true}}));
  EXPECT_EQ(Must(store->Tidy(0)), store::Backlog::kErasure);
  EXPECT_EQ(Must(store->Tidy(200'000)), store::Backlog::kOldVersions);
  EXPECT_EQ(Must(store->Tidy(kMiB)), store::Backlog::kNone);
}

TEST_F(StoreTest, APutSharesNoChunkThatOnlyHasTheSameCrc) {
  Must(Restart());
  const std::string_view first = "plumless";
  const std::string_view second = "buckeroo";
  ASSERT_EQ(Crc32(first), Crc32(second));
  for (const std::string_view text : {first, second}) {
    Must(PutTable(*engine_, {"t", {DType::kUint8, {8}}}, std::as_bytes(std::span(text))));
  }
  Must(Restart());
  EXPECT_EQ(Read().bytes[0], std::byte{'b'});
}

TEST_F(StoreTest, NoDamageGivesWrongTables) {
  Must(Restart());
  Put("a", 300);
  const Tensor b = Put("b", 20'000);
  const Tensor a = Put("a", 300);
  const std::string id = engine_->catalog_id();
  const std::string whole = ReadFile();
  std::vector<size_t> used;  // Most of each page is zeros, and most of the rest is `b`.
  for (size_t at = 0; at < whole.size(); ++at) {
    const bool is_sparse =
        std::ranges::count(std::string_view(whole).substr(at / 256 * 256, 256), 0) > 8;
    if (whole[at] != 0 && (is_sparse || at % 64 == 0)) used.push_back(at);
  }
  int refusals = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string bytes = whole;
    const size_t at = random_.Pick(used);
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << random_.Below(8));
    if (trial % 10 == 0) bytes.resize(trial == 0 ? 0 : at);
    WriteFile(bytes);
    if (!Restart().ok()) {
      ++refusals;
      continue;
    }
    SCOPED_TRACE("byte " + std::to_string(at));
    ASSERT_EQ(engine_->catalog_id(), id);
    ASSERT_EQ(engine_->List().generation, 3);
    ASSERT_EQ(engine_->List().tables.size(), 2);
    ASSERT_TRUE(Same(Read("a"), a));
    ASSERT_TRUE(Same(Read("b"), b));
  }
  EXPECT_GT(refusals, 200);
}

TEST_F(StoreTest, ADamagedEarlierVersionFailsOnlyARollbackToIt) {
  Must(Restart());
  const Tensor first = Put("t", 100);
  const Tensor second = Put("t", 100);
  Damage(first);
  Must(Restart());
  EXPECT_TRUE(Fails(RollBack(1), kDataLoss, "table 't'"));
  EXPECT_TRUE(Same(Read("t"), second));
}

TEST_F(StoreTest, RepairGoesBackToTheNewestWholeVersion) {
  Must(Restart());
  Put("back", 100);
  const Tensor good = Put("back", 100);
  const Tensor fine = Put("fine", 100);
  for (const Tensor& table : {Put("back", 100), Put("back", 100), Put("gone", 100)}) Damage(table);
  EXPECT_TRUE(Fails(Restart(), kDataLoss, "table 'back': its data is damaged"));

  const std::vector<store::Repair> repairs =
      Must(store::RepairTables(*Must(store::OpenSqliteStore(folder_.path()))));
  ASSERT_EQ(repairs.size(), 2);
  EXPECT_EQ(repairs[0].restored_generation, 2);
  EXPECT_EQ(repairs[1].restored_generation, 0);
  Must(Restart());
  EXPECT_EQ(engine_->List().generation, 7);
  EXPECT_EQ(engine_->List().tables.size(), 2);
  EXPECT_TRUE(Same(Read("back"), good));
  EXPECT_TRUE(Same(Read("fine"), fine));

  // What was set aside is not pushed out, and does not expire.
  Must(Restart({.keep_versions = 1, .keep_deleted = std::chrono::milliseconds(0)}));
  Put("back", 100);
  EXPECT_EQ(KeptGenerations("back"), (std::vector<uint64_t>{8, 5, 4}));
  EXPECT_EQ(KeptGenerations("gone"), std::vector<uint64_t>{6});
}

}  // namespace
}  // namespace lutd::test
