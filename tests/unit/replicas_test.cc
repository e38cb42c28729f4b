// The C++ client, between a replica that is up to date and one that is not.
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "common/replica_errors.h"
#include "kernels/backend/host/host_backend.h"
#include "lutd/client.h"
#include "server/rpc/server.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/faulty_store.h"
#include "tests/support/put.h"

namespace lutd::test {
namespace {

constexpr std::array kFirstRow = {0};
constexpr int kTurns = 4;  // Enough for each replica to have had a call.

// It shares only its catalog id with the others, so a test decides how far it has come.
struct Replica {
  explicit Replica(const std::string& catalog_id,
                   const rpc::Address& at = Must(rpc::Address::Parse("127.0.0.1:0"))) {
    auto owned = std::make_unique<FaultyStore>(store::MakeMemoryStore());
    owned->claimed_id = catalog_id;
    store = owned.get();
    engine = Must(engine::Engine::Start(backend::MakeHostBackend({.blocks = 1}), std::move(owned),
                                        {.max_inflight_bytes = 16 * kMiB}));
    std::vector<rpc::Port> ports;
    address = ports.emplace_back(Must(rpc::Port::Open(at))).address();
    server = Must(rpc::Server::Start(*engine, std::move(ports)));
  }

  void Put(int value) const {
    const std::array row = {value};
    Must(PutTable(*engine, {"t", ViewOf(row).spec}, ViewOf(row).bytes));
  }

  // Commits to the store behind the engine's back.
  void Miss() const {
    const auto version = Must(Must(engine->Read())->Find("t"))->version;
    Must(store->Commit(std::array{store::Change{"t", Origin::kPut, std::nullopt, version}}));
  }

  bool has_served() const { return engine->Status().counters.lookups_per_sm != 0; }

  store::Store* store;
  std::unique_ptr<engine::Engine> engine;
  rpc::Address address;
  std::unique_ptr<rpc::Server> server;
};

int FirstRow(const Client& client) {
  return Must(client.Gather("t", ViewOf(kFirstRow))).values<int>()[0];
}

class ReplicasTest : public testing::Test {
 protected:
  void SetUp() override {
    ahead_.Put(1);
    behind_.Put(1);
    ASSERT_TRUE(Eventually(
        [&] { return FirstRow(client_) == 1 && ahead_.has_served() && behind_.has_served(); }));
    ahead_.Put(2);
  }

  const Replica ahead_{"c"};
  const Replica behind_{"c"};
  const Client client_{"ipv4:" + ahead_.address.ToString() + "," + behind_.address.ToString()};
};

TEST_F(ReplicasTest, NoCallStepsBack) {
  ASSERT_TRUE(Eventually([&] { return FirstRow(client_) == 2; }));
  for (int turn = 0; turn < kTurns; ++turn) EXPECT_EQ(FirstRow(client_), 2);
  for (int turn = 0; turn < kTurns; ++turn) EXPECT_EQ(Must(client_.Get("t")).generation, 2);
  for (int turn = 0; turn < kTurns; ++turn) EXPECT_EQ(Must(client_.List()).generation, 2);
  for (int turn = 0; turn < kTurns; ++turn) {
    Must(client_.Watch({}, [](const WatchEvent& event) {
      EXPECT_EQ(event.generation, 2);
      return false;
    }));
  }
  EXPECT_EQ(Must(client_.Get("t", {.at_generation = 1})).generation, 1);
}

TEST_F(ReplicasTest, AClientReadsItsOwnWrite) {
  const uint64_t written = Must(client_.Put("t", ViewOf(std::array{9}))).generation;
  for (int turn = 0; turn < kTurns; ++turn) EXPECT_GE(Must(client_.Get("t")).generation, written);
}

TEST_F(ReplicasTest, ASplitBatchFindsTheReplicaThatHasItsGeneration) {
  behind_.Miss();
  behind_.Miss();
  behind_.Put(4);
  ASSERT_TRUE(lutd::IsSkipped(behind_.engine->Read({.at_generation = 2}).status()));
  const std::vector<int64_t> zeros(2 << 20);
  const LookupResults results =
      Must(client_.Lookup({GatherRequest{"t", ViewOf(zeros)}}, {.at_generation = 2}));
  EXPECT_EQ(std::ranges::count(results.tensors[0].values<int>(), 2), zeros.size());
}

TEST(Replicas, TheFloorGoesWithItsCatalog) {
  auto replica = std::make_unique<Replica>("old");
  const rpc::Address address = replica->address;
  const Client client("ipv4:" + address.ToString());
  for (int swap = 0; swap < 3; ++swap) Must(client.Put("t", ViewOf(kFirstRow)));
  replica.reset();
  replica = std::make_unique<Replica>("new", address);
  replica->Put(7);
  EXPECT_EQ(FirstRow(client), 7);
}

}  // namespace
}  // namespace lutd::test
