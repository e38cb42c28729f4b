#include "server/rpc/grpc_service.h"

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/server_interceptor.h>
#include <grpcpp/support/sync_stream.h>

#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lutd/detail/macros.h"
#include "proto/convert.h"
#include "server/rpc/parse.h"
#include "server/rpc/visit.h"

namespace lutd {
namespace {

// On the wire, every kind of call is this. Its handler reads its own requests, so that it can
// refuse them unread, and parses them itself, so that a bad one is INVALID_ARGUMENT.
using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
using Kind = Method::Kind;
using Wait = Visit::Wait;

struct Endpoint {
  const Method& method;
  Engine& engine;
  Gate& gate;
  RequestCounter count;
};

class GrpcCall final : public Call {
 public:
  GrpcCall(const Endpoint& endpoint, grpc::ServerContextBase& context)
      : endpoint_(endpoint),
        gate_(endpoint.gate),
        visit_(gate_, context),
        caller_{visit_.caller().gave_up,
                [this](uint64_t size_bytes) { return ExpectReply(size_bytes); }} {}

  grpc::Status Serve(grpc::ServerContext& context, Stream& stream) {
    stream_ = &stream;
    const Method& method = endpoint_.method;
    absl::Status status = visit_.Admit(method.kind, method.role);
    if (status.ok()) status = method.serve(endpoint_.engine, *this);
    request_seat_.reset();
    if (!status.ok()) {
      reply_seat_.reset();
      visit_.DropUnread();
    }
    if (const absl::Status why = visit_.Check(); absl::IsCancelled(status) && !why.ok())
      status = why;
    if (absl::IsUnavailable(status) && !gate_.is_draining && endpoint_.engine.fault().ok()) {
      context.AddTrailingMetadata(kServingTrailer, "true");
    }
    Report(status);
    visit_.StartWait(Wait::kToWrite);  // For the last reply and the status to leave.
    return ToGrpc(status);
  }

  absl::StatusOr<bool> Read(Message& request, Payloads* payloads) override {
    const Kind kind = endpoint_.method.kind;
    request_seat_.reset();
    std::unique_ptr<Room::Seat> arrival;
    if (kind == Kind::kBrief && visit_.peer().empty()) {
      LUTD_ASSIGN_OR_RETURN(arrival, gate_.local_arrivals.Enter(visit_, 1, caller_));
    }
    grpc::ByteBuffer bytes;
    visit_.StartWait(Wait::kToRead, /*is_idle=*/kind == Kind::kStream);
    const bool has_message = stream_->Read(&bytes);
    visit_.EndWait(bytes.Length());
    if (!has_message) {
      LUTD_RETURN_IF_ERROR(visit_.Check());
      return false;
    }
    if (kind == Kind::kStream) started_ = Guest::Clock::now();

    // On a stream, the request is parsed for its id, and refused when it asks for a reply.
    refusal_ = TakeSeat(gate_.request_bytes, bytes.Length(), request_seat_);
    if (kind != Kind::kStream) LUTD_RETURN_IF_ERROR(refusal_);
    Payloads until_parsed;
    LUTD_ASSIGN_OR_RETURN(const std::vector<Bytes> wire,
                          (payloads != nullptr ? *payloads : until_parsed).Hold(bytes));
    LUTD_RETURN_IF_ERROR(ParseRequest(wire, request, payloads));
    return true;
  }

  absl::Status Write(std::unique_ptr<Message> reply, std::unique_ptr<Payloads> payloads,
                     bool is_last) override {
    request_seat_.reset();
    grpc::ByteBuffer bytes;
    if (payloads) {
      bytes = payloads->Serialize(*reply);  // The engine has asked for room already.
    } else {
      bool is_own = false;
      reply_seat_.reset();
      LUTD_RETURN_IF_ERROR(TakeSeat(gate_.reply_bytes, reply->ByteSizeLong(), reply_seat_));
      LUTD_RETURN_IF_ERROR(
          FromGrpc(grpc::SerializationTraits<Message>::Serialize(*reply, &bytes, &is_own)));
    }
    const uint64_t size_bytes = bytes.Length();
    reply.reset();
    payloads.reset();
    if (is_last) {
      stream_->WriteLast(bytes, {});  // Leaves together with the status.
      return absl::OkStatus();
    }
    if (endpoint_.method.kind == Kind::kStream) visit_.RestoreTime();
    visit_.StartWait(Wait::kToWrite);
    const bool is_written = stream_->Write(bytes);
    visit_.EndWait(size_bytes);
    reply_seat_.reset();
    if (endpoint_.method.kind == Kind::kStream) visit_.StartWait(Wait::kNone, /*is_idle=*/true);
    return is_written ? absl::OkStatus() : absl::CancelledError("the client has gone");
  }

  void CountRequest(const absl::Status& status) override {
    endpoint_.count(status.code(), Guest::Clock::now() - started_);
  }

  absl::Status CheckOpen() const override {
    LUTD_RETURN_IF_ERROR(gate_.CheckServing());
    return visit_.Check();
  }

  const Caller& caller() const override { return caller_; }
  const std::string& lane_key() const override { return gate_.lane_key; }

 private:
  absl::Status ExpectReply(uint64_t size_bytes) {
    LUTD_RETURN_IF_ERROR(refusal_);
    return TakeSeat(gate_.reply_bytes, size_bytes, reply_seat_);
  }

  absl::Status TakeSeat(Room& room, uint64_t size_bytes, std::unique_ptr<Room::Seat>& seat) {
    if (size_bytes <= Bounds::kSmallBytes) return absl::OkStatus();
    LUTD_ASSIGN_OR_RETURN(seat, room.Enter(visit_, size_bytes, caller_));
    return absl::OkStatus();
  }

  void Report(const absl::Status& status) {
    using enum absl::StatusCode;
    const absl::StatusCode code = status.code();
    if (endpoint_.method.kind != Kind::kStream) {
      CountRequest(status);
    } else if (!status.ok() && code != kCancelled) {  // Which is how a watch ends.
      endpoint_.count(code, std::nullopt);
    }
    // The others are for the client to mend.
    if (code == kUnavailable || code == kUnauthenticated || code == kPermissionDenied ||
        code == kDataLoss ||
        (code == kResourceExhausted && endpoint_.method.kind == Kind::kUpload)) {
      gate_.WarnRarely(code, [&] {
        return absl::StrCat(endpoint_.method.path, " from ",
                            visit_.peer().empty() ? "a Unix socket" : visit_.peer(), ": ",
                            status.ToString());
      });
    }
  }

  const Endpoint& endpoint_;
  Gate& gate_;
  Visit visit_;
  const Caller caller_;
  Guest::Clock::time_point started_ = Guest::Clock::now();
  Stream* stream_ = nullptr;
  absl::Status refusal_;  // Of the last request.
  std::unique_ptr<Room::Seat> request_seat_;
  std::unique_ptr<Room::Seat> reply_seat_;
};

// Synchronous, since a thread that waits a few microseconds for the kernel costs less than waking
// another. It wraps the handler that generated code uses, because that sends the last reply after
// its function has returned, and the call must keep its seats until then.
class Handler final : public grpc::internal::MethodHandler {
 public:
  explicit Handler(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  void RunHandler(const HandlerParameter& parameter) override {
    GrpcCall call(endpoint_, *parameter.server_context);
    const auto serve = [](GrpcCall* call, grpc::ServerContext* context, Stream* stream) {
      return call->Serve(*context, *stream);
    };
    grpc::internal::BidiStreamingHandler<GrpcCall, grpc::ByteBuffer, grpc::ByteBuffer>(serve, &call)
        .RunHandler(parameter);
  }

 private:
  const Endpoint endpoint_;
};

class Service final : public grpc::Service {
 public:
  void Add(const Endpoint& endpoint) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        endpoint.method.path, grpc::internal::RpcMethod::BIDI_STREAMING, new Handler(endpoint)));
  }
};

class ReflectionCall final : public grpc::experimental::Interceptor {
 public:
  ReflectionCall(Gate& gate, grpc::ServerContextBase& context) : gate_(gate), context_(context) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using enum grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) {
      Visit& visit = visit_.emplace(gate_, context_);
      const absl::Status status = visit.Admit(Kind::kStream, Role::kLookup);
      status.ok() ? visit.StartWait(Wait::kNone, /*is_idle=*/true) : visit.Evict(status);
    }
    if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) visit_.reset();
    batch->Proceed();
  }

 private:
  Gate& gate_;
  grpc::ServerContextBase& context_;
  std::optional<Visit> visit_;
};

class ReflectionGuard final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit ReflectionGuard(Gate& gate) : gate_(gate) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* info) override {
    const bool is_reflection = std::string_view(info->method()).starts_with("/grpc.reflection.");
    return is_reflection ? new ReflectionCall(gate_, *info->server_context()) : nullptr;
  }

 private:
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGrpcService(std::span<const Method> methods, Engine& engine,
                                               Gate& gate, Metrics& metrics) {
  auto service = std::make_unique<Service>();
  for (const Method& method : methods) {
    service->Add({method, engine, gate, metrics.CounterFor(std::strrchr(method.path, '/') + 1)});
  }
  return service;
}

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> MakeReflectionGuard(
    Gate& gate) {
  return std::make_unique<ReflectionGuard>(gate);
}

}  // namespace lutd
