// Calls as any gRPC client could make them: those that fail alone, and a great many that succeed.
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <future>
#include <thread>

#include "lutd/limits.h"
#include "lutd/v1/service.grpc.pb.h"
#include "proto/convert/convert.h"
#include "tests/gpu/device_test.h"
#include "tests/support/reference.h"

namespace lutd::test {
namespace {

using Stub = v1::LutService::Stub;

std::unique_ptr<Stub> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return v1::LutService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

v1::StreamLookupsRequest RequestFor(const TensorView& indices) {
  v1::StreamLookupsRequest message;
  v1::Lookup& lookup = *message.mutable_request()->add_lookups();
  lookup.set_table("t");
  convert::ToProto(indices, *lookup.mutable_gather()->mutable_indices());
  return message;
}

// Sends each request twice: as a unary call, and on one stream that must outlive its failures.
class BothForms {
 public:
  explicit BothForms(const std::string& address) : stub_(Connect(address)) {}

  absl::Status Send(const TensorView& indices) {
    v1::StreamLookupsRequest request = RequestFor(indices);
    request.set_id(++id_);
    grpc::ClientContext context;
    v1::LookupResponse unary;
    absl::Status status = convert::FromGrpc(stub_->Lookup(&context, request.request(), &unary));
    v1::StreamLookupsResponse streamed;
    EXPECT_TRUE(stream_->Write(request) && stream_->Read(&streamed));
    EXPECT_EQ(streamed.id(), id_);
    EXPECT_EQ(streamed.error().code(), status.raw_code());
    EXPECT_EQ(streamed.error().message(), status.message());
    EXPECT_TRUE(streamed.response().SerializeAsString() == unary.SerializeAsString());
    return status;
  }

 private:
  std::unique_ptr<Stub> stub_;
  grpc::ClientContext context_;
  decltype(stub_->StreamLookups(nullptr)) stream_ = stub_->StreamLookups(&context_);
  uint64_t id_ = 0;
};

TEST_P(DeviceTest, ABadIndexFailsAlone) {
  BothForms call(address());
  for (const uint64_t rows : {1000UL, largest_on_chip_bytes() / 4, 4 * kMiB}) {
    Put(random_.Table(rows, 4));
    for (const uint64_t count : {10, 300'000}) {
      std::vector<int64_t> indices(count);
      indices[count - 1] = static_cast<int64_t>(rows);
      indices[count / 2] = INT64_MIN;
      EXPECT_TRUE(Fails(call.Send(ViewOf(indices)), kOutOfRange,
                        absl::StrCat("table 't': index -9223372036854775808 at position ",
                                     count / 2, " is out of range for ", rows, " rows")));
      EXPECT_TRUE(Fails(call.Send(ViewOf(std::vector(count, UINT64_MAX))), kOutOfRange,
                        "index 18446744073709551615 at position 0 "));
      const Tensor good = random_.Indices(DType::kInt64, count, rows);
      EXPECT_TRUE(call.Send(good.view()).ok());
      ExpectGather(good);
    }
  }
}

TEST_P(DeviceTest, ABadIndexInASplitBatchHasItsPositionInTheWhole) {
  Put(random_.Table(100, 4));
  Tensor indices = random_.Indices(DType::kInt32, 3'000'000, 100);
  indices.bytes[size_t{4} * 2'999'998] = std::byte{100};
  EXPECT_TRUE(
      Fails(client_->Gather("t", indices.view()), kOutOfRange, "index 100 at position 2999998 "));
}

TEST_P(DeviceTest, AWrongLengthFailsAlone) {
  BothForms call(address());
  Put(random_.Table(100, 4));
  const Tensor indices = random_.Indices(DType::kInt32, 10, 100);
  for (const uint64_t claimed : {9, 11}) {
    EXPECT_TRUE(Fails(call.Send({{DType::kInt32, {claimed}}, indices.bytes}), kInvalidArgument,
                      "but 40 were given"));
    EXPECT_TRUE(Fails(client_->Put("t", {{DType::kInt32, {claimed}}, indices.bytes}),
                      kInvalidArgument, "but 40 were given"));
    EXPECT_TRUE(call.Send(indices.view()).ok());
    ExpectGather(indices);
  }
}

TEST_P(DeviceTest, AnOversizedReplyFailsAlone) {
  BothForms call(address());
  Put(random_.Table(10, 256));
  const uint64_t most = (kMaxMessageBytes - kResultOverheadBytes) / 256;
  const Tensor too_many = random_.Indices(DType::kUint8, most + 1, 10);
  EXPECT_TRUE(Fails(call.Send(too_many.view()), kResourceExhausted,
                    "the size of the reply is 67109120; the limit is 67108864"));
  EXPECT_TRUE(call.Send(random_.Indices(DType::kUint8, most, 10).view()).ok());
  ExpectGather(too_many);  // The client splits it.
}

TEST_P(DeviceTest, ACancelledCallFailsAlone) {
  const std::unique_ptr<Stub> stub = Connect(address());
  Put(random_.Table(4096, 64));
  const auto large = RequestFor(random_.Indices(DType::kUint16, 500'000, 4096).view());
  // From before the request arrives until its reply is on the way.
  for (int delay_ms = 0; delay_ms < 20; ++delay_ms) {
    grpc::ClientContext context;
    const auto stream = stub->StreamLookups(&context);
    stream->Write(large);
    std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
    context.TryCancel();
    EXPECT_TRUE(Fails(convert::FromGrpc(stream->Finish()), kCancelled));
    ExpectGather(random_.Indices(DType::kUint16, 5000, 4096));
  }
}

TEST_P(DeviceTest, ACancelledUpdateChangesNothing) {
  Put(random_.Table(100, 4));
  const std::unique_ptr<Stub> stub = Connect(address());
  grpc::ClientContext context;
  v1::UpdateResponse response;
  const auto writer = stub->Update(&context, &response);
  v1::UpdateRequest step;
  step.mutable_put_table()->set_name("t");
  convert::ToProto(random_.Table(50, 4).view(), *step.mutable_put_table()->mutable_table());
  ASSERT_TRUE(writer->Write(step));
  while (engine_->Status().table_bytes != 600) std::this_thread::yield();
  context.TryCancel();
  EXPECT_TRUE(Fails(convert::FromGrpc(writer->Finish()), kCancelled));
  while (engine_->Status().table_bytes != 400) std::this_thread::yield();
  ExpectGather(random_.Indices(DType::kInt32, 1000, 100));
}

// Returns how many replies were right.
uint64_t StreamRequests(const std::string& address, const Tensor& table, uint64_t seed,
                        uint64_t requests) {
  const std::unique_ptr<Stub> stub = Connect(address);
  grpc::ClientContext context;
  const auto stream = stub->StreamLookups(&context);
  const auto next_indices = [&](Random& random) {
    return random.Indices(DType::kInt32, 32, table.spec.shape[0]);
  };
  const std::jthread writer([&] {
    Random random(seed);
    for (uint64_t i = 0; i < requests; ++i) stream->Write(RequestFor(next_indices(random).view()));
    stream->WritesDone();
  });
  Random random(seed);
  uint64_t right = 0;
  for (v1::StreamLookupsResponse reply; stream->Read(&reply);) {
    const Tensor expected = ReferenceGather(table, next_indices(random)).rows;
    if (reply.has_response() && Same(*convert::FromProto(reply.response().results(0)), expected))
      ++right;
  }
  return right;
}

TEST_P(DeviceTest, RequestsUnderLoadAddNoLaunchAndNoLoad) {
  constexpr uint64_t kClients = 8;
  const uint64_t requests = GetParam().is_gpu ? 1'000'000 : 40'960 / kSanitizerSlowdown;
  Put(random_.Table(largest_on_chip_bytes() / 4, 4));
  Counters expected = Must(client_->Status()).counters;
  (chip().blocks.size() > 1 ? expected.lookups_cluster : expected.lookups_per_sm) += 32 * requests;

  std::vector<std::future<uint64_t>> clients(kClients);
  for (uint64_t seed = 0; seed < kClients; ++seed) {
    clients[seed] = std::async(std::launch::async, StreamRequests, address(), std::cref(table_),
                               seed, requests / kClients);
  }
  for (auto& right : clients) EXPECT_EQ(right.get(), requests / kClients);
  EXPECT_TRUE(Must(client_->Status()).counters == expected);
}

}  // namespace
}  // namespace lutd::test
