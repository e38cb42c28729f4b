// Tables that follow a daemon.
#include "lutd/follower.h"

#include <array>
#include <atomic>
#include <chrono>
#include <numeric>
#include <random>
#include <thread>

#include "common/crc32.h"
#include "common/threads.h"
#include "lutd/v1/service.grpc.pb.h"
#include "tests/client/local_daemon.h"
#include "tests/client/mock_server.h"
#include "tests/support/child_process.h"

namespace lutd::test {
namespace {

constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(30);

std::vector<int> RowsIn(const TableSnapshot& tables, const std::string& name) {
  const LocalTable table = Must(tables.Find(name));
  std::vector<int> indices(table.spec().shape[0]);
  std::iota(indices.begin(), indices.end(), 0);
  const Tensor rows = Must(table.Lookup(GatherRequest{name, ViewOf(indices)}));
  return {rows.values<int>().begin(), rows.values<int>().end()};
}

// Waits for the change, and returns the tables.
TableSnapshot TablesAfter(const Follower& follower, const absl::StatusOr<Committed>& change) {
  Must(follower.Wait(Must(change), kPatience));
  return *follower.snapshot();
}

using FollowerTest = ClientTest;

TEST_F(FollowerTest, TakesEachKindOfChangeAndLeavesSnapshotsAlone) {
  std::vector<int> large(600'000);
  std::iota(large.begin(), large.end(), 0);
  daemon_.Put("large", large);
  daemon_.Put("small", {1});
  daemon_.Put("other", {2});
  const Follower follower = Must(client_.Follow({"large", "small"}));
  const TableSnapshot first = *follower.snapshot();
  const std::weak_ptr<const TableSnapshot> replaced = follower.snapshot();
  EXPECT_EQ(first.generation, 3);
  EXPECT_TRUE(Fails(first.Find("other"), kNotFound));

  std::vector<int> patched = large;
  patched[5] = patched.back() = -1;
  const auto patch = client_.Patch("large", ViewOf(std::array{5, -1}), ViewOf(std::array{-1, -1}));
  EXPECT_EQ(RowsIn(TablesAfter(follower, patch), "large"), patched);
  EXPECT_EQ(RowsIn(first, "large"), large);
  EXPECT_TRUE(Eventually([&] { return replaced.expired(); }));
  EXPECT_EQ(RowsIn(TablesAfter(follower, client_.Rollback("large")), "large"), large);
  EXPECT_TRUE(Fails(TablesAfter(follower, client_.Delete("small")).Find("small"), kNotFound));
  const std::vector longer = {3, 4};
  EXPECT_EQ(RowsIn(TablesAfter(follower, client_.Put("small", ViewOf(longer))), "small"), longer);
  EXPECT_EQ(TablesAfter(follower, client_.Delete("other")).generation, 8);
}

TEST_F(FollowerTest, TakesKeysWithTheirRows) {
  daemon_.retention.versions = 3;
  daemon_.Start();
  std::vector<int> rows(50'001);  // So the last row shares its chunk with the first keys.
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<int> keys = rows;
  for (int& key : keys) key *= 1001;
  const std::array unknown = {-1};
  const auto put = [&] {
    return client_.Put("t", ViewOf(rows), {},
                       {.keys = ViewOf(keys), .default_row = ViewOf(unknown, {})});
  };
  Must(put());
  const Follower follower = Must(client_.Follow());
  const std::array wanted = {keys.back(), 1001, 5};
  const auto gives = [&](const absl::StatusOr<Committed>& change, const std::array<int, 3>& right) {
    const LocalTable table = Must(TablesAfter(follower, change).Find("t"));
    return Same(Must(table.Gather(ViewOf(wanted))), ViewOf(right));
  };
  EXPECT_TRUE(gives(client_.Patch("t", ViewOf(std::array{keys.back()}), ViewOf(std::array{9})),
                    {9, 1, -1}));
  EXPECT_TRUE(gives(client_.Rollback("t"), {50'000, 1, -1}));
  keys[1] = 5;
  EXPECT_TRUE(gives(put(), {50'000, -1, 1}));
  EXPECT_TRUE(gives(client_.Rollback("t"), {50'000, 1, -1}));
  const auto plain = client_.Put("t", ViewOf(rows), {}, {.drop_keys = true});
  EXPECT_EQ(RowsIn(TablesAfter(follower, plain), "t"), rows);
}

TEST_F(FollowerTest, NoNamesMeansAllTablesAndAnAbsentOneIsRefused) {
  EXPECT_TRUE(Fails(client_.Follow({"t"}), kNotFound, "no table named 't'"));
  EXPECT_TRUE(Fails(client_.Follow({"a b"}), kInvalidArgument));
  EXPECT_TRUE(Fails(Client(daemon_.address() + ".absent").Follow(), kUnavailable));
  const Follower follower = Must(Client(daemon_.address()).Follow());  // It outlives that client.
  EXPECT_TRUE(follower.snapshot()->tables.empty());
  std::vector<TableChange> puts;
  const std::vector rows = {7};
  puts.reserve(40);
  for (int i = 0; i < 40; ++i) puts.emplace_back(PutChange{std::to_string(i), ViewOf(rows)});
  const TableSnapshot tables = TablesAfter(follower, client_.Update(puts));
  EXPECT_EQ(tables.tables.size(), 40);
  EXPECT_EQ(RowsIn(tables, "39"), rows);
}

TEST_F(FollowerTest, ServesTheLastGenerationUntilANewCatalogHasTheTables) {
  const Committed old = Must(client_.Put("t", ViewOf(std::array{1})));
  const Follower follower = Must(client_.Follow({"t"}));
  daemon_.Start();
  const auto restarted = std::chrono::steady_clock::now();
  const Committed put{daemon_.engine->catalog_id(), 1};
  EXPECT_TRUE(Eventually([&]() -> bool {
    return Fails(follower.Wait(put, std::chrono::milliseconds(1)), kDeadlineExceeded,
                 "new catalog has no table 't'");
  }));
  const auto outage = std::chrono::steady_clock::now() - restarted;
  EXPECT_GE(follower.staleness(), outage);
  EXPECT_TRUE(follower.error().ok());
  EXPECT_EQ(RowsIn(*follower.snapshot(), "t"), std::vector{1});

  daemon_.Put("t", {2});  // With the same generation as before.
  EXPECT_EQ(RowsIn(TablesAfter(follower, put), "t"), std::vector{2});
  const auto staleness = follower.staleness();
  EXPECT_LT(staleness, std::chrono::steady_clock::now() - restarted);
  EXPECT_TRUE(Fails(follower.Wait(old), kFailedPrecondition, "has been replaced"));
}

TEST_F(FollowerTest, ARefusalEndsFollowingButNotLookups) {
  daemon_.Put("t", {1});
  const Follower follower = Must(client_.Follow());
  daemon_.Start({}, {.tokens = Must(rpc::Tokens::Parse("lookup a-token-that-nobody-has"))});
  EXPECT_TRUE(Fails(follower.Wait({daemon_.engine->catalog_id(), 1}, kPatience), kUnauthenticated));
  EXPECT_TRUE(Fails(follower.error(), kUnauthenticated));
  EXPECT_EQ(RowsIn(*follower.snapshot(), "t"), std::vector{1});
}

TEST_F(FollowerTest, StartsOnMoreTablesThanTheDaemonLetsItReadAtOnce) {
  rpc::ServerOptions options;
  options.bounds.calls = 4;
  daemon_.Start({}, options);
  const std::vector<int> rows(300'000, 7);
  for (int i = 0; i < 12; ++i) daemon_.Put(std::to_string(i), rows);
  EXPECT_EQ(Must(client_.Follow()).snapshot()->tables.size(), 12);
}

TEST_F(FollowerTest, AForkedChildIsToldThatItDoesNotFollow) {
  const Committed put = Must(client_.Put("t", ViewOf(std::array{1})));
  auto follower = std::make_unique<Follower>(Must(client_.Follow()));
  EXPECT_TRUE(ChildProcess([&] {
                const bool is_told = Fails(follower->error(), kFailedPrecondition, "forked") &&
                                     Fails(follower->Wait(put), kFailedPrecondition, "forked");
                follower.reset();
                return is_told;
              }).Succeeds());
  EXPECT_TRUE(TablesAfter(*follower, client_.Delete("t")).tables.empty());
}

// Each transaction changes both tables alike, with no pause and no replaced generation to read.
TEST_F(FollowerTest, MakesProgressAndTearsNothingWhileGenerationsExpire) {
  daemon_.Start({.max_retained_bytes = 0});
  std::vector<int> model(20'000);
  Committed last =
      Must(client_.Update({PutChange{"a", ViewOf(model)}, PutChange{"b", ViewOf(model)}}));
  const Follower follower = Must(client_.Follow());
  std::atomic<int> seen = 0;
  const std::jthread reader([&](const std::stop_token& stop) {
    for (uint64_t newest = 0; SleepFor(std::chrono::microseconds(200), stop);) {
      const std::shared_ptr<const TableSnapshot> tables = follower.snapshot();
      ASSERT_GE(tables->generation, newest);
      if (std::exchange(newest, tables->generation) == tables->generation) continue;
      ASSERT_EQ(RowsIn(*tables, "a"), RowsIn(*tables, "b"));
      ++seen;
    }
  });
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
  for (int step = 1; step < 200 || seen < 10; ++step) {
    ASSERT_LT(step, 20'000);
    const std::array row = {static_cast<int>(random() % model.size())};
    const std::array value = {model[row[0]] = step};
    last = Must(random() % 4 == 0
                    ? client_.Update({PutChange{"a", ViewOf(model)}, PutChange{"b", ViewOf(model)}})
                    : client_.Update({PatchChange{"a", ViewOf(row), ViewOf(value)},
                                      PatchChange{"b", ViewOf(row), ViewOf(value)}}));
  }
  EXPECT_EQ(RowsIn(TablesAfter(follower, last), "a"), model);
}

// A daemon whose one table, "t", has one row that holds its generation. It sends no heartbeats.
struct ScriptedService final : v1::LutService::Service {
  static void Describe(int generation, v1::TableInfo& info) {
    info.set_name("t");
    info.mutable_table()->set_dtype(v1::DATA_TYPE_INT32);
    info.mutable_table()->add_shape(1);
    info.set_generation(generation);
    info.set_crc32(Crc32(std::as_bytes(std::span(&generation, 1))));
  }

  // Each call reports the next of `generations`. All but the last then end.
  grpc::Status WatchTables(grpc::ServerContext* context, const v1::WatchTablesRequest* /*request*/,
                           grpc::ServerWriter<v1::WatchTablesResponse>* writer) override {
    const size_t call = std::min(watches++, generations.size() - 1);
    v1::WatchTablesResponse reply;
    reply.set_catalog_id("c");
    reply.set_generation(generations[call]);
    Describe(generations[call], *reply.add_changed());
    writer->Write(reply);
    if (call + 1 == generations.size()) Eventually([&] { return context->IsCancelled(); });
    return {grpc::StatusCode::INTERNAL, "a proxy has failed"};
  }

  // Damages all differences, and with `damages_all`, whole tables too.
  grpc::Status ReadTable(grpc::ServerContext* /*context*/, const v1::ReadTableRequest* request,
                         grpc::ServerWriter<v1::ReadTableResponse>* writer) override {
    const int generation =
        static_cast<int>(std::max(request->min_generation(), request->at_generation()));
    ++reads;
    v1::ReadTableResponse piece;
    piece.set_catalog_id("c");
    Describe(generation, *piece.mutable_info());
    piece.set_data(&generation, sizeof generation);
    if (request->has_held()) piece.set_difference_bytes(sizeof generation);
    piece.set_crc32(piece.info().crc32());
    if (request->has_held() || damages_all) ++(*piece.mutable_data())[0];
    writer->Write(piece);
    return grpc::Status::OK;
  }

  const std::vector<int> generations = {5, 4, 6};
  std::atomic<size_t> watches = 0;
  std::atomic<int> reads = 0;
  std::atomic<bool> damages_all = false;
};

TEST(Follower, NeverGoesBackAndTakesNoDamagedData) {
  ScriptedService service;
  const MockServer server(service);
  const Client client(server.address());
  const Follower follower = Must(client.Follow());
  EXPECT_EQ(RowsIn(TablesAfter(follower, Committed{"c", 6}), "t"), std::vector{6});
  EXPECT_EQ(service.reads, 3);  // Generation 5, the differences to 6, and then all of it.
  service.damages_all = true;
  EXPECT_TRUE(Fails(client.Follow(), kDataLoss, "table 't'"));
}

}  // namespace
}  // namespace lutd::test
