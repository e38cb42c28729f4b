#include "server/rpc/transport/grpc_call.h"

#include <grpcpp/impl/codegen/proto_utils.h>

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/macros.h"
#include "proto/convert/convert.h"
#include "server/rpc/admission/visit.h"

namespace lutd::rpc {
namespace {

using Kind = Method::Kind;
using Wait = Visit::Wait;

class GrpcCall final : public Call {
 public:
  GrpcCall(const Endpoint& endpoint, GrpcStream& stream)
      : endpoint_(endpoint),
        gate_(endpoint.gate),
        stream_(stream),
        visit_(gate_, stream.context, [&stream] { return stream.IsCancelled(); }),
        caller_{visit_.caller().gave_up,
                [this](uint64_t size_bytes) { return ExpectReply(size_bytes); }} {}

  void Serve() {
    const Method& method = endpoint_.method;
    if (method.kind != Kind::kBrief) stream_.ExpectLongWork();
    absl::Status status = visit_.Admit(method.kind, method.role);
    if (status.ok() && method.kind == Kind::kUpload) stream_.StayAwake();
    if (status.ok()) status = method.serve(endpoint_.engine, *this);
    request_seat_.reset();
    if (!status.ok()) {
      reply_seat_.reset();
      visit_.DropUnread();
    }
    if (const absl::Status why = absl::IsCancelled(status) ? visit_.Check() : status; !why.ok()) {
      status = why;
    }
    if (absl::IsUnavailable(status) && !gate_.is_draining && endpoint_.engine.fault().ok()) {
      stream_.context.AddTrailingMetadata(convert::kServingTrailer, "true");
    }
    Report(status);
    visit_.StartWait(Wait::kToWrite);  // For the last reply and the status to leave.
    stream_.Finish(last_reply_, convert::ToGrpc(status));
  }

  absl::StatusOr<bool> Read(Message& request, convert::Payloads* payloads) override {
    const Kind kind = endpoint_.method.kind;
    request_seat_.reset();
    std::unique_ptr<Room::Seat> arrival;
    if (kind == Kind::kBrief && visit_.peer().empty()) {
      LUTD_ASSIGN_OR_RETURN(arrival, gate_.local_arrivals.Enter(visit_, 1, caller_));
    }
    grpc::ByteBuffer bytes;
    visit_.StartWait(Wait::kToRead, /*is_idle=*/kind == Kind::kStream);
    const bool has_message = stream_.Read(bytes);
    visit_.EndWait(bytes.Length());
    if (!has_message) {
      LUTD_RETURN_IF_ERROR(visit_.Check());
      return false;
    }
    if (kind == Kind::kStream) started_ = Guest::Clock::now();

    // On a stream, the request is parsed for its id, and refused when it asks for a reply.
    refusal_ = TakeSeat(gate_.request_bytes, bytes.Length(), request_seat_);
    if (kind != Kind::kStream) LUTD_RETURN_IF_ERROR(refusal_);
    convert::Payloads until_parsed;
    LUTD_ASSIGN_OR_RETURN(const std::vector<Bytes> wire,
                          (payloads != nullptr ? *payloads : until_parsed).Hold(bytes));
    LUTD_RETURN_IF_ERROR(convert::Parse(wire, request, payloads));
    return true;
  }

  absl::Status Write(std::unique_ptr<Message> reply, std::unique_ptr<convert::Payloads> payloads,
                     bool is_last) override {
    request_seat_.reset();
    grpc::ByteBuffer bytes;
    if (payloads) {
      bytes = payloads->Serialize(*reply);  // The engine has asked for room already.
    } else {
      bool is_own = false;
      reply_seat_.reset();
      LUTD_RETURN_IF_ERROR(TakeSeat(gate_.reply_bytes, reply->ByteSizeLong(), reply_seat_));
      LUTD_RETURN_IF_ERROR(convert::FromGrpc(
          grpc::SerializationTraits<Message>::Serialize(*reply, &bytes, &is_own)));
    }
    const uint64_t size_bytes = bytes.Length();
    reply.reset();
    payloads.reset();
    if (is_last) {
      last_reply_.emplace().Swap(&bytes);
      return absl::OkStatus();
    }
    if (endpoint_.method.kind == Kind::kStream) visit_.RestoreTime();
    visit_.StartWait(Wait::kToWrite);
    const bool is_written = stream_.Write(bytes);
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

  const engine::Caller& caller() const override { return caller_; }
  const std::string& lane_key() const override { return gate_.lane_key; }

 private:
  absl::Status ExpectReply(uint64_t size_bytes) {
    LUTD_RETURN_IF_ERROR(refusal_);
    return TakeSeat(gate_.reply_bytes, size_bytes, reply_seat_);
  }

  absl::Status TakeSeat(Room& room, uint64_t size_bytes, std::unique_ptr<Room::Seat>& seat) {
    if (size_bytes <= Bounds::kSmallBytes) return absl::OkStatus();
    stream_.ExpectLongWork();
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
  GrpcStream& stream_;
  Visit visit_;
  const engine::Caller caller_;
  Guest::Clock::time_point started_ = Guest::Clock::now();
  std::optional<grpc::ByteBuffer> last_reply_;  // Leaves together with the status.
  absl::Status refusal_;                        // Of the last request.
  std::unique_ptr<Room::Seat> request_seat_;
  std::unique_ptr<Room::Seat> reply_seat_;
};

}  // namespace

void ServeCall(const Endpoint& endpoint, GrpcStream& stream) { GrpcCall(endpoint, stream).Serve(); }

}  // namespace lutd::rpc
