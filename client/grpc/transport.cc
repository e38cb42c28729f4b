#include "client/grpc/transport.h"

#include <utility>
#include <vector>

#include "client/lane/mappings.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"

namespace lutd::client {
namespace {

absl::StatusOr<grpc::ByteBuffer> Serialize(const Request& request) {
  v1::LookupRequest message;
  convert::Payloads payloads;
  uint64_t size_bytes = 0;
  for (LookupRequest lookup : request.lookups) {
    LUTD_RETURN_IF_ERROR(ForEachTensor(lookup, [&](TensorView& tensor) {
      size_bytes += tensor.bytes.size();
      return lane::client::CheckOnHost(
          std::exchange(tensor.bytes, payloads.Add({&tensor.bytes, 1})));
    }));
    convert::ToProto(lookup, request.first_position, *message.add_lookups());
  }
  if (request.output != nullptr) {
    LUTD_RETURN_IF_ERROR(lane::client::CheckOnHost({request.output, request.result_bytes}));
  }
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of the request", size_bytes, kMaxMessageBytes));
  convert::SetConsistency(request.consistency, message);
  return payloads.Serialize(message);
}

}  // namespace

AttemptResult AttemptResultOf(absl::Status status, const grpc::ClientContext& context) {
  // gRPC cancels the calls that reach a daemon just as it begins to drain.
  if (absl::IsCancelled(status)) return {absl::UnavailableError("the daemon cancelled the call")};
  if (status.ok()) return {status, true};
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto error = trailers.find(convert::kErrorTrailer); error != trailers.end()) {
    status = convert::WithErrorTrailer(status, {error->second.data(), error->second.size()});
  }
  const bool is_from_daemon = absl::IsUnavailable(status)
                                  ? trailers.contains(convert::kServingTrailer)
                                  : !absl::IsDeadlineExceeded(status);
  return {std::move(status), is_from_daemon};
}

GrpcRequest::~GrpcRequest() {
  if (!rpc_) return;
  context_.TryCancel();
  Await();
}

void GrpcRequest::Start(const absl::StatusOr<std::shared_ptr<grpc::Channel>>& channel,
                        const Request& request) {
  const absl::StatusOr<grpc::ByteBuffer> bytes =
      channel.ok() ? Serialize(request) : channel.status();
  send_error_ = bytes.status();
  if (!bytes.ok()) return;
  rpc_ = grpc::GenericStub(*channel).PrepareUnaryCall(&context_, "/lutd.v1.LutService/Lookup",
                                                      *bytes, queue_.get());
  rpc_->StartCall();
  rpc_->Finish(&wire_reply_, &status_, this);
}

AttemptResult GrpcRequest::Finish() {
  if (!rpc_) return {send_error_};
  Await();
  return AttemptResultOf(status_.ok() ? Read() : convert::FromGrpc(status_), context_);
}

void GrpcRequest::Await() {
  void* tag = nullptr;
  bool is_ok = false;
  queue_->Next(&tag, &is_ok);
  rpc_.reset();
}

absl::Status GrpcRequest::Read() {
  LUTD_ASSIGN_OR_RETURN(const std::vector<Bytes> wire, payloads_.Hold(wire_reply_));
  if (!convert::Parse(wire, response_, &payloads_).ok()) {
    return absl::InternalError("the reply does not parse");
  }
  reply.catalog_id = response_.catalog_id();
  reply.generation = response_.generation();
  for (const v1::Tensor& message : response_.results()) {
    LUTD_ASSIGN_OR_RETURN(TensorView result, convert::FromProto(message));
    const Rope bytes = payloads_.Of(result.bytes);
    if (LengthOf(bytes) != result.spec.size_bytes()) break;
    reply.results.push_back({std::move(result.spec), {bytes.begin(), bytes.end()}});
  }
  return absl::OkStatus();
}

}  // namespace lutd::client
