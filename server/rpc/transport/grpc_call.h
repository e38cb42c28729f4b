// Serves one gRPC call: admits it, runs its method, and reports how it ended.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>

#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/macros.h"
#include "proto/convert/convert.h"
#include "server/engine/engine.h"
#include "server/metrics/metrics.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/admission/call_state.h"
#include "server/rpc/call.h"
#include "server/rpc/transport/grpc_stream.h"
#include "server/rpc/transport/throttled_log.h"

namespace lutd::rpc {

// A method, with all that its calls need.
struct Endpoint {
  Method method;
  engine::Engine& engine;
  Admission& admission;
  metrics::RequestCounter count;  // Null for health, which is neither counted nor logged.
  ThrottledLog& log;
};

class GrpcCall final : public Call {
 public:
  GrpcCall(const Endpoint& endpoint, GrpcStream& stream)
      : endpoint_(endpoint),
        admission_(endpoint.admission),
        stream_(stream),
        state_(admission_, stream.context, [&stream] { return stream.IsCancelled(); }),
        caller_{state_.caller().gave_up,
                [this](uint64_t size_bytes) { return ExpectReply(size_bytes); }} {}

  // Returns when the call has ended.
  void Serve() {
    const Method& method = endpoint_.method;
    if (!IsBrief(method.kind)) stream_.ExpectLongWork();
    absl::Status status = state_.Admit(method.kind, method.role);
    if (status.ok() && method.kind == CallKind::kUpload) stream_.SpinBeforeSleeping();
    if (status.ok()) status = method.serve(endpoint_.engine, *this);
    request_lease_.reset();
    if (!status.ok()) {
      reply_lease_.reset();
      state_.DropUnread();
    }
    // A handler sees an eviction or a passed deadline only as CANCELLED. Report the real cause.
    if (const absl::Status why = absl::IsCancelled(status) ? state_.Check() : status; !why.ok()) {
      status = why;
    }
    if (absl::IsUnavailable(status) && !admission_.is_draining && endpoint_.engine.fault().ok()) {
      stream_.context.AddTrailingMetadata(convert::kServingTrailer, "true");
    }
    if (const std::optional<std::string> error = convert::ErrorTrailerOf(status)) {
      stream_.context.AddTrailingMetadata(convert::kErrorTrailer, *error);
    }
    if (!IsHealth(method.kind)) Report(status);
    state_.StartWait(Wait::kToWrite);  // For the last reply and the status to leave.
    stream_.Finish(last_reply_, convert::ToGrpc(status));
  }

  absl::StatusOr<bool> Read(Message& request, convert::Payloads* payloads) override {
    const CallKind kind = endpoint_.method.kind;
    request_lease_.reset();
    std::unique_ptr<Quota::Lease> arrival;
    if (IsBrief(kind) && !IsHealth(kind) && state_.peer().empty()) {
      LUTD_ASSIGN_OR_RETURN(arrival, admission_.local_arrivals.Acquire(state_, 1, caller_));
    }
    grpc::ByteBuffer bytes;
    state_.StartWait(Wait::kToRead, /*is_idle=*/kind == CallKind::kStream);
    const bool has_message = stream_.Read(bytes);
    state_.EndWait(bytes.Length());
    if (!has_message) {
      LUTD_RETURN_IF_ERROR(state_.Check());
      return false;
    }
    if (kind == CallKind::kStream) started_ = Clock::now();
    LUTD_RETURN_IF_ERROR(
        CheckLimit("the size of the request", bytes.Length(), endpoint_.method.max_request_bytes));

    // A stream refuses a request in a reply with that request's id. So it parses the request even
    // without quota, and ExpectReply refuses it.
    refusal_ = AcquireBytes(admission_.request_bytes, bytes.Length(), request_lease_);
    if (kind != CallKind::kStream) LUTD_RETURN_IF_ERROR(refusal_);
    convert::Payloads until_parsed;
    LUTD_ASSIGN_OR_RETURN(const std::vector<Bytes> wire,
                          (payloads != nullptr ? *payloads : until_parsed).Hold(bytes));
    LUTD_RETURN_IF_ERROR(convert::Parse(wire, request, payloads));
    return true;
  }

  absl::Status Write(std::unique_ptr<Message> reply, std::unique_ptr<convert::Payloads> payloads,
                     bool is_last) override {
    request_lease_.reset();
    grpc::ByteBuffer bytes;
    if (payloads) {
      bytes = payloads->Serialize(*reply);  // ExpectReply has acquired its quota.
    } else {
      bool is_own = false;
      if (!reply_lease_) {
        LUTD_RETURN_IF_ERROR(
            AcquireBytes(admission_.reply_bytes, reply->ByteSizeLong(), reply_lease_));
      }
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
    const bool may_idle = endpoint_.method.kind == CallKind::kStream ||
                          endpoint_.method.kind == CallKind::kHealthWatch;
    if (may_idle) state_.RestoreTime();
    state_.StartWait(Wait::kToWrite);
    const bool is_written = stream_.Write(bytes);
    state_.EndWait(size_bytes);
    reply_lease_.reset();
    if (may_idle) state_.StartWait(Wait::kNone, /*is_idle=*/true);
    return is_written ? absl::OkStatus() : absl::CancelledError("the client has gone");
  }

  void CountRequest(const absl::Status& status) override {
    endpoint_.count(status.code(), Clock::now() - started_);
  }

  absl::Status CheckOpen() const override {
    LUTD_RETURN_IF_ERROR(admission_.CheckServing());
    return state_.Check();
  }

  const engine::Caller& caller() const override { return caller_; }
  lane::Offer OfferLanes() const override {
    if (admission_.bounds.lanes == 0) return {};
    return admission_.authenticator.OfferLanes(state_.authorization(), admission_.lane_socket);
  }

 private:
  using Wait = CallState::Wait;

  absl::Status ExpectReply(uint64_t size_bytes) {
    LUTD_RETURN_IF_ERROR(refusal_);
    return AcquireBytes(admission_.reply_bytes, size_bytes, reply_lease_);
  }

  absl::Status AcquireBytes(Quota& quota, uint64_t size_bytes,
                            std::unique_ptr<Quota::Lease>& lease) {
    if (size_bytes <= Bounds::kSmallBytes) return absl::OkStatus();
    lease.reset();      // Two calls that each wanted more would wait for each other.
    state_.EndWait(0);  // An idle watch is at work now, and must not be evicted as stalled.
    stream_.ExpectLongWork();
    LUTD_ASSIGN_OR_RETURN(lease, quota.Acquire(state_, size_bytes, caller_));
    return absl::OkStatus();
  }

  void Report(const absl::Status& status) {
    using enum absl::StatusCode;
    const absl::StatusCode code = status.code();
    if (endpoint_.method.kind != CallKind::kStream) {
      CountRequest(status);
    } else if (!status.ok() && code != kCancelled) {  // Cancelling is how a watch ends.
      endpoint_.count(code, std::nullopt);
    }
    // Only failures that may need the operator are logged.
    if (code == kUnavailable || code == kUnauthenticated || code == kPermissionDenied ||
        code == kDataLoss ||
        (code == kResourceExhausted && endpoint_.method.kind == CallKind::kUpload)) {
      endpoint_.log.Add(absl::StatusCodeToString(code), [&] {
        return absl::StrCat(endpoint_.method.path, " from ",
                            state_.peer().empty() ? "a Unix socket" : state_.peer(), ": ",
                            status.ToString(absl::StatusToStringMode::kWithNoExtraData));
      });
    }
  }

  const Endpoint& endpoint_;
  Admission& admission_;
  GrpcStream& stream_;
  CallState state_;
  const engine::Caller caller_;
  Clock::time_point started_ = Clock::now();
  std::optional<grpc::ByteBuffer> last_reply_;  // Is sent together with the status.
  absl::Status refusal_;                        // Why the last request got no quota.
  std::unique_ptr<Quota::Lease> request_lease_;
  std::unique_ptr<Quota::Lease> reply_lease_;
};

}  // namespace lutd::rpc
