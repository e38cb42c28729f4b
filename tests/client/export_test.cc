// Client::Export and Client::Import, and their file.
#include <array>
#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>
#include <utility>

#include "client/formats/export_file.h"
#include "tests/client/local_daemon.h"
#include "tests/support/reference_tables.h"

namespace lutd::test {
namespace {

class ExportTest : public ClientTest {
 protected:
  // Exports with no replaced generation left readable, and calls `meddle` after each piece.
  absl::StatusOr<Transfer> ExportWhile(const std::function<void()>& meddle) {
    daemon_.Start({.retain_for = std::chrono::milliseconds(0)});
    for (const char* const name : {"a", "b"}) daemon_.Put(name, {0});
    const auto on_progress = [&](uint64_t /*done*/, uint64_t /*total*/) {
      const uint64_t generation = daemon_.engine->Status().generation;
      meddle();
      EXPECT_TRUE(Eventually([&] {
        return daemon_.engine->Status().generation == generation ||
               !daemon_.engine->Read({.at_generation = generation}).ok();
      }));
    };
    return Client(daemon_.address(), {.on_progress = on_progress}).Export(path_);
  }

  void ImportToANewDaemon() {
    daemon_.Start();
    Must(client_.Status());
    Must(client_.Import(path_));
  }

  const std::filesystem::path path_ = daemon_.folder.path() / "tables.lutd";
};

// Reads a file to its end.
absl::Status ReadExport(const std::string& bytes) {
  std::istringstream file(bytes);
  for (formats::ExportReader reader(file);;) {
    const absl::StatusOr<v1::UpdateRequest> step = reader.Next();
    if (!step.ok() || step->has_commit()) return step.status();
  }
}

TEST_F(ExportTest, KeepsEveryPartOfATableToTheLastBit) {
  std::vector<uint16_t> bits(size_t{3} * 2 * 200'000);
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = i * 31;
  const Bytes bytes = std::as_bytes(std::span(bits));
  const Grid shaped{{{Knots{0.1, std::nextafter(0.1, 1), 1e300}},
                     {Range{-1.0 / 3, 7}, Shaper{{0.1, 0.7}, {0, 1.0 / 7, 5e-324}}}},
                    false,
                    Outside::kExtrapolate,
                    true};
  const Grid curves{{{}, {}}, true, Outside::kNan};
  const Record record{6, "[('x', '<f4'), ('n', '>u2')]"};
  const std::vector<PutChange> puts = {
      {"bf16", {{DType::kBfloat16, {3, 2, 200'000}}, bytes}, std::nullopt, shaped, {1, 3}},
      {"curves", {{DType::kFloat16, {5, 2}}, bytes.first(20)}, std::nullopt, curves},
      {"empty", {{DType::kComplex128, {0, 3}}, {}}},
      {"no_axes", ViewOf(bits), std::nullopt, {.outside = Outside::kClamp}},
      {"records", {{DType::kRecord, {4}, record}, bytes.first(24)}}};
  Must(client_.Update({puts.begin(), puts.end()}));
  EXPECT_EQ(Must(client_.Export(path_)).tables.size(), puts.size());
  ImportToANewDaemon();
  for (const PutChange& put : puts) {
    const StoredTable table = Must(client_.Get(put.name));
    EXPECT_TRUE(Same(table.tensor, put.table)) << put.name;
    EXPECT_TRUE(table.grid == put.grid && table.info.hot == put.hot) << put.name;
    EXPECT_EQ(table.generation, 1);
  }
}

TEST_F(ExportTest, KeepsKeysADefaultAndPackedRows) {
  Random random(1);
  const Tensor keys = RandomKeys(random, DType::kInt64, 140'000);  // Each part ends within a piece.
  const Tensor packed = RandomPacked(random, Quantization::kInt4, 140'000, 10);
  const Tensor default_row = random.Fill({DType::kUint8, {9}});
  const auto expect_as_put = [&](const std::string& name) {
    const StoredTable table = Must(client_.Get(name));
    EXPECT_EQ(table.info.schema, (Schema{DType::kInt64, true, Quantization::kInt4}));
    EXPECT_TRUE(table.tensor == packed && table.keys == keys && table.default_row == default_row);
    return table;
  };
  Must(client_.Put(
      "t", packed.view(), {},
      {.keys = keys.view(), .default_row = default_row.view(), .packed = Quantization::kInt4}));
  const StoredTable read = expect_as_put("t");
  Must(client_.Put("again", read.tensor.view(), read.grid, read.options()));
  Must(client_.Put("set", EmptyRows(1), {}, {.keys = ViewOf(std::array{7})}));
  EXPECT_EQ(Must(client_.Export(path_)).tables[0].schema, read.info.schema);
  ImportToANewDaemon();
  expect_as_put("t");
  expect_as_put("again");
  EXPECT_TRUE(Same(Must(client_.Find("set", ViewOf(std::array{0, 7}))), ViewOf(std::array{-1, 0})));
}

TEST_F(ExportTest, AnImportDropsKeysOnlyIfToldTo) {
  const std::array one = {1};
  Must(client_.Put("keyed", ViewOf(one), {}, {.keys = ViewOf(one)}));
  Must(client_.Put("plain", ViewOf(one)));
  Must(client_.Export(path_));
  Must(client_.Put("plain", ViewOf(one), {}, {.keys = ViewOf(one)}));
  EXPECT_TRUE(Fails(client_.Import(path_), kFailedPrecondition, "table 'plain'"));
  EXPECT_TRUE(
      Must(client_.Import(path_, {.drop_keys = true})).tables[1].replaced_schema.has_keys());
  EXPECT_TRUE(Must(client_.Get("keyed")).keys.has_value());
  EXPECT_FALSE(Must(client_.Get("plain")).keys.has_value());
}

TEST_F(ExportTest, GoesOnWhenOtherTablesChange) {
  const Transfer exported = Must(ExportWhile([&] { daemon_.Put("other", {1}); }));
  EXPECT_EQ(exported.generation, 2);
  EXPECT_EQ(exported.tables.size(), 2);
}

TEST_F(ExportTest, StartsAgainRatherThanMixTwoGenerations) {
  int swaps = 0;
  Must(ExportWhile([&] {
    if (++swaps > 2) return;
    for (const char* const name : {"a", "b"}) daemon_.Put(name, {swaps});
  }));
  ImportToANewDaemon();
  EXPECT_EQ(RowsOf("a"), std::vector{2});
  EXPECT_EQ(RowsOf("b"), std::vector{2});
}

TEST_F(ExportTest, StartsAgainIfATableIsPurgedMeanwhile) {
  for (const char* const name : {"a", "b"}) daemon_.Put(name, {0});
  bool is_purged = false;
  const auto purge = [&](uint64_t /*done*/, uint64_t /*total*/) {
    if (!std::exchange(is_purged, true)) Must(client_.Delete("b", /*purge=*/true));
  };
  const Transfer exported = Must(Client(daemon_.address(), {.on_progress = purge}).Export(path_));
  EXPECT_EQ(exported.generation, 3);
  EXPECT_EQ(exported.tables.size(), 1);
}

TEST_F(ExportTest, LeavesTheOldFileIfItGivesUp) {
  std::ofstream(path_) << "old";
  const auto swap_both = [&] {
    for (const char* const name : {"a", "b"}) daemon_.Put(name, {1});
  };
  EXPECT_TRUE(Fails(ExportWhile(swap_both), kAborted, "changed before the export reached it"));
  EXPECT_EQ(file_size(path_), 3);
  for (const auto& entry : std::filesystem::directory_iterator(daemon_.folder.path())) {
    EXPECT_NE(entry.path().extension(), ".partial");
  }
}

TEST_F(ExportTest, EveryCutAndEveryFlippedBitIsRefused) {
  daemon_.Put("a", {1, 2});
  Must(client_.Put("b", ViewOf(std::array{3.0, 4.0}), {{{Knots{1, 2}}}}));
  Must(client_.Export(path_));
  std::ifstream file(path_, std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(file), {});
  Must(ReadExport(whole));
  EXPECT_TRUE(Fails(ReadExport(whole + whole), kInvalidArgument, "more follows"));
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_TRUE(Fails(ReadExport(whole.substr(0, at)), kInvalidArgument)) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << bit);
      EXPECT_TRUE(Fails(ReadExport(damaged), kInvalidArgument)) << at;
    }
  }
}

TEST(ExportFile, HoldsNothingButWholeTablesOfKindsThatItKnows) {
  v1::UpdateRequest step;
  v1::PutTable& header = *step.mutable_put_table();
  header.set_name("t");
  header.set_crc32(0);
  header.mutable_table()->set_dtype(v1::DATA_TYPE_UINT8);
  header.mutable_table()->add_shape(1);
  const std::string put = step.SerializeAsString();
  header.set_drop_grid(true);
  const std::string dropping_put = step.SerializeAsString();
  step.set_data("x");
  const std::string data = step.SerializeAsString();
  step.mutable_delete_table()->set_name("t");
  const std::string removal = step.SerializeAsString();
  const std::string unknown_field = "\xf8\x07\x01";

  const auto read = [&](const std::vector<std::string>& records) {
    std::ostringstream file;
    formats::ExportWriter writer(file);
    for (const std::string& record : records) Must(writer.WriteRecord(record));
    step.mutable_commit();
    Must(writer.Write(step));
    return ReadExport(file.str());
  };
  Must(read({put, data}));
  EXPECT_TRUE(Fails(read({put}), kInvalidArgument, "lacks its last 1 bytes"));
  EXPECT_TRUE(Fails(read({put, data, data}), kInvalidArgument, "belongs to no table"));
  EXPECT_TRUE(Fails(read({put, data, put, data}), kInvalidArgument, "'t' twice"));
  EXPECT_TRUE(Fails(read({removal}), kInvalidArgument, "neither a table nor its data"));
  EXPECT_TRUE(Fails(read({dropping_put, data}), kInvalidArgument, "as an export does"));
  EXPECT_TRUE(Fails(read({put + unknown_field, data}), kInvalidArgument, "later release"));
}

}  // namespace
}  // namespace lutd::test
