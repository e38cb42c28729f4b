// A bare gRPC echo, in each of gRPC's threading models.
#include <grpcpp/grpcpp.h>

#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

#include "echo.grpc.pb.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"
#include "proto/start_grpc.h"
#include "tests/bench/rivals/rivals.h"

namespace lutd::bench {
namespace {

// The request is not used again, so its bytes need no copy.
void Reflect(const Payload& request, Payload& reply) { reply.Swap(const_cast<Payload*>(&request)); }

class SyncMirror final : public Mirror::Service {
 public:
  grpc::Status Echo(grpc::ServerContext* /*context*/, const Payload* request,
                    Payload* reply) override {
    Reflect(*request, *reply);
    return grpc::Status::OK;
  }
};

class CallbackMirror final : public Mirror::CallbackService {
 public:
  grpc::ServerUnaryReactor* Echo(grpc::CallbackServerContext* context, const Payload* request,
                                 Payload* reply) override {
    Reflect(*request, *reply);
    grpc::ServerUnaryReactor* const reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

// A call on a completion queue. Its address is the tag of both its arrival and its end.
struct QueuedCall {
  QueuedCall(Mirror::AsyncService& service, grpc::ServerCompletionQueue& queue) {
    service.RequestEcho(&context, &payload, &writer, &queue, &queue, this);
  }

  grpc::ServerContext context;
  grpc::ServerAsyncResponseWriter<Payload> writer{&context};
  Payload payload;
  bool is_answered = false;
};

void Drain(Mirror::AsyncService& service, grpc::ServerCompletionQueue& queue, bool never_sleeps) {
  const gpr_timespec deadline = (never_sleeps ? gpr_time_0 : gpr_inf_future)(GPR_CLOCK_MONOTONIC);
  for (int spare = 0; spare < 4; ++spare) new QueuedCall(service, queue);
  for (;;) {
    void* tag = nullptr;
    bool is_ok = false;
    if (queue.AsyncNext(&tag, &is_ok, deadline) != grpc::CompletionQueue::GOT_EVENT) continue;
    auto* const call = static_cast<QueuedCall*>(tag);
    if (std::exchange(call->is_answered, true) || !is_ok) {
      delete call;
      new QueuedCall(service, queue);
    } else {
      call->writer.Finish(call->payload, grpc::Status::OK, call);
    }
  }
}

class EchoRequester final : public load::Requester {
 public:
  explicit EchoRequester(const std::string& address) {
    StartGrpc();
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    stub_ = Mirror::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  }

  void Prepare(const load::Gather& gather) override {
    convert::Assign(*request_.mutable_data(), gather.rows.bytes);
  }

  absl::StatusOr<Bytes> Send(const load::Gather& /*gather*/) override {
    grpc::ClientContext context;
    const grpc::Status status = stub_->Echo(&context, request_, &reply_);
    if (!status.ok()) return convert::FromGrpc(status);
    return convert::BytesOf(reply_.data());
  }

 private:
  std::unique_ptr<Mirror::Stub> stub_;
  Payload request_;
  Payload reply_;
};

template <class Service>
void ServeWith(grpc::ServerBuilder& builder) {
  Service service;
  StartServer(builder.RegisterService(&service))->Wait();
}

}  // namespace

std::unique_ptr<grpc::Server> StartServer(grpc::ServerBuilder& builder) {
  int port = 0;
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) throw std::runtime_error("gRPC cannot start");
  std::cout << "listening on 127.0.0.1:" << port << '\n' << std::flush;
  return server;
}

void ServeEcho(const std::string& model, uint32_t threads) {
  StartGrpc();
  grpc::ServerBuilder builder;
  if (model == "sync") {
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, static_cast<int>(threads) + 1);
    ServeWith<SyncMirror>(builder);
  } else if (model == "callback") {
    ServeWith<CallbackMirror>(builder);
  } else {
    Mirror::AsyncService service;
    std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues(threads);
    for (auto& queue : queues) queue = builder.AddCompletionQueue();
    const std::unique_ptr<grpc::Server> server = StartServer(builder.RegisterService(&service));
    std::vector<std::jthread> drainers;
    drainers.reserve(threads);
    for (const auto& queue : queues) {
      drainers.emplace_back(Drain, std::ref(service), std::ref(*queue), model == "polled");
    }
  }
}

std::unique_ptr<load::Requester> ConnectToEcho(const std::string& address) {
  return std::make_unique<EchoRequester>(address);
}

}  // namespace lutd::bench
