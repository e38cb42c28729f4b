// The C++ client, between a replica that is up to date and one that is not.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "common/errors.h"
#include "kernels/backend/host/host_backend.h"
#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"
#include "proto/convert/convert.h"
#include "server/rpc/server.h"
#include "server/store/memory_store.h"
#include "tests/client/mock_server.h"
#include "tests/support/assertions.h"
#include "tests/support/engine_calls.h"
#include "tests/support/faulty_store.h"

namespace lutd::test {
namespace {

constexpr std::array kFirstRow = {0};
constexpr int kCalls = 4;  // Enough for each replica to have had a call.

// A daemon that shares only its catalog id with the others, so a test controls its generation.
struct Replica {
  explicit Replica(const std::string& catalog_id,
                   const rpc::Address& at = Must(rpc::Address::Parse("127.0.0.1:0"))) {
    auto owned = std::make_unique<FaultyStore>(store::MakeMemoryStore());
    owned->claimed_id = catalog_id;
    store = owned.get();
    engine = StartEngine(backend::MakeHostBackend({.blocks = 1}), {.max_inflight_bytes = 16 * kMiB},
                         std::move(owned));
    std::vector<rpc::Port> ports;
    address = ports.emplace_back(Must(rpc::Port::Open(at))).address();
    server = Must(rpc::Server::Start(*engine, std::move(ports)));
  }

  void Put(int value) const { Must(PutTable(*engine, "t", ViewOf(std::array{value}))); }

  // Commits a generation straight to the store, so that the engine skips it.
  void Miss() const {
    const auto version = CurrentVersion(*engine, "t");
    Must(store->Commit(
        std::array{store::Change{.name = "t", .origin = Origin::kPut, .contents = {version}}}));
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
  for (int call = 0; call < kCalls; ++call) EXPECT_EQ(FirstRow(client_), 2);
  for (int call = 0; call < kCalls; ++call) EXPECT_EQ(Must(client_.Get("t")).generation, 2);
  for (int call = 0; call < kCalls; ++call) EXPECT_EQ(Must(client_.List()).generation, 2);
  for (int call = 0; call < kCalls; ++call) {
    Must(client_.Watch({}, [](const WatchEvent& event) {
      EXPECT_EQ(event.generation, 2);
      return false;
    }));
  }
  EXPECT_EQ(Must(client_.Get("t", {.at_generation = 1})).generation, 1);
}

TEST_F(ReplicasTest, AClientReadsItsOwnWrite) {
  const uint64_t written = Must(client_.Put("t", ViewOf(std::array{9}))).generation;
  for (int call = 0; call < kCalls; ++call) EXPECT_GE(Must(client_.Get("t")).generation, written);
}

TEST_F(ReplicasTest, ASplitBatchFindsTheReplicaThatHasItsGeneration) {
  behind_.Miss();
  behind_.Miss();
  behind_.Put(4);
  ASSERT_EQ(ReasonOf(behind_.engine->Read({.at_generation = 2}).status()), ErrorReason::kSkipped);
  const std::vector<int64_t> zeros(2 << 20);
  const LookupResults results =
      Must(client_.Lookup({GatherRequest{"t", ViewOf(zeros)}}, {.at_generation = 2}));
  EXPECT_EQ(std::ranges::count(results.tensors[0].values<int>(), 2), zeros.size());
}

TEST(Replicas, TheMinimumGenerationGoesWithItsCatalog) {
  auto replica = std::make_unique<Replica>("old");
  const rpc::Address address = replica->address;
  const Client client("ipv4:" + address.ToString());
  for (int swap = 0; swap < 3; ++swap) Must(client.Put("t", ViewOf(kFirstRow)));
  replica.reset();
  replica = std::make_unique<Replica>("new", address);
  replica->Put(7);
  EXPECT_EQ(FirstRow(client), 7);
}

// Reports generation 5 of catalog "c", and fails the first calls of GetHistory.
struct RefusingService final : v1::LutService::Service {
  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* response) override {
    response->set_catalog_id("c");
    response->set_generation(5);
    return grpc::Status::OK;
  }

  grpc::Status GetHistory(grpc::ServerContext* context, const v1::GetHistoryRequest* /*request*/,
                          v1::GetHistoryResponse* /*response*/) override {
    if (++calls > 5) return grpc::Status::OK;
    context->AddTrailingMetadata(convert::kServingTrailer, "true");
    if (const auto trailer = convert::ErrorTrailerOf(error)) {
      context->AddTrailingMetadata(convert::kErrorTrailer, *trailer);
    }
    return convert::ToGrpc(error);
  }

  absl::Status error;
  std::atomic<int> calls = 0;
};

// Counts the calls that a client makes to a daemon that refuses five with `error`.
int CallsAfter(const absl::Status& error) {
  RefusingService service;
  service.error = error;
  const MockServer server(service);
  const Client client("ipv4:" + server.address());
  Must(client.Status());
  const absl::Status status = client.History("t").status();
  EXPECT_EQ(status, service.calls > 5 ? absl::OkStatus() : error);  // With its details.
  return service.calls;
}

TEST(Replicas, RetriesDependOnTheReasonAndNotOnTheWords) {
  const absl::Status behind = Behind(5, 4, "c");
  const absl::Status skipped = Skipped(5, 6);
  EXPECT_EQ(CallsAfter(behind), 6);
  EXPECT_EQ(CallsAfter(MakeError(DetailsOf(behind), "reworded")), 6);
  EXPECT_EQ(CallsAfter(MakeError(ErrorReason::kBusy, behind.message())), 4);
  EXPECT_EQ(CallsAfter(skipped), 6);
  EXPECT_EQ(CallsAfter(MakeError(DetailsOf(skipped), "reworded")), 6);
  EXPECT_EQ(CallsAfter(MakeError(ErrorReason::kExpired, skipped.message())), 1);
}

}  // namespace
}  // namespace lutd::test
