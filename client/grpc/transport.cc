// The gRPC transport for lookups. It copies each tensor's bytes only once, unless it narrows them.
#include <grpcpp/generic/generic_stub.h>

#include <memory>
#include <memory_resource>
#include <utility>
#include <vector>

#include "client/grpc/call.h"
#include "client/lane/mappings.h"
#include "client/lane/narrow.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"
#include "proto/convert/payloads.h"

namespace lutd::client {
namespace {

// With fewer indices, allocating for them would take longer than sending the bytes saved.
constexpr uint64_t kFewestToNarrow = 256;

// Makes 64-bit indices a view of a 32-bit copy in `memory`, if that changes none of them.
void NarrowIndices(TensorView& tensor, const LookupRequest& lookup,
                   std::pmr::memory_resource& memory) {
  const std::optional<DType> narrowed = lane::client::NarrowedType(tensor, lookup);
  if (!narrowed || tensor.spec.elements() < kFewestToNarrow) return;
  const size_t size_bytes = tensor.bytes.size() / 2;
  auto* const copy = static_cast<std::byte*>(memory.allocate(size_bytes));
  if (!lane::client::Narrow(tensor.bytes, narrowed == DType::kInt32, copy)) return;
  tensor.spec.dtype = *narrowed;
  tensor.bytes = {copy, size_bytes};
}

absl::StatusOr<grpc::ByteBuffer> Serialize(const Request& request) {
  v1::LookupRequest message;
  convert::Payloads payloads;
  std::pmr::monotonic_buffer_resource narrowed;
  uint64_t size_bytes = 0;
  for (LookupRequest lookup : request.lookups) {
    LUTD_RETURN_IF_ERROR(ForEachTensor(lookup, [&](TensorView& tensor) {
      size_bytes += tensor.bytes.size();
      LUTD_RETURN_IF_ERROR(lane::client::CheckOnHost(tensor.bytes));
      if (size_bytes <= kMaxMessageBytes) NarrowIndices(tensor, lookup, narrowed);
      tensor.bytes = payloads.Add({&tensor.bytes, 1});
      return absl::OkStatus();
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

class GrpcRequest final : public PendingRequest {
 public:
  GrpcRequest(QueuePool& queues, const std::stop_token& stop)
      : queue_(queues.Borrow()), on_stop_(stop, Cancel{&context_}) {}

  ~GrpcRequest() override {
    if (!rpc_) return;
    context_.TryCancel();
    Await();
  }

  grpc::ClientContext& context() { return context_; }

  void Start(const std::shared_ptr<grpc::Channel>& channel, const grpc::ByteBuffer& bytes) {
    rpc_ = grpc::GenericStub(channel).PrepareUnaryCall(&context_, "/lutd.v1.LutService/Lookup",
                                                       bytes, queue_.get());
    rpc_->StartCall();
    rpc_->Finish(&wire_reply_, &status_, this);
  }

  AttemptResult Finish() override {
    Await();
    return AttemptResultOf(status_.ok() ? Read() : convert::FromGrpc(status_), context_);
  }

 private:
  struct Cancel {
    void operator()() const { context->TryCancel(); }
    grpc::ClientContext* context;
  };

  void Await() {
    void* tag = nullptr;
    bool is_ok = false;
    queue_->Next(&tag, &is_ok);
    rpc_.reset();
  }

  absl::Status Read() {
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

  const QueuePool::Loan queue_;
  grpc::ClientContext context_;
  const std::stop_callback<Cancel> on_stop_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> rpc_;  // Null once it has ended.
  grpc::Status status_;
  grpc::ByteBuffer wire_reply_;
  convert::Payloads payloads_;
  v1::LookupResponse response_;
};

// Stands for a request that could not be sent.
class UnsentRequest final : public PendingRequest {
 public:
  explicit UnsentRequest(absl::Status why) : why_(std::move(why)) {}
  AttemptResult Finish() override { return {why_}; }

 private:
  const absl::Status why_;
};

}  // namespace

std::unique_ptr<PendingRequest> Call::StartOnChannel(Request request, size_t channel,
                                                     const std::stop_token& stop) const {
  if (!has_used_grpc) has_used_grpc = true;
  request.consistency = min_generation().ApplyTo(request.consistency);
  const absl::Status usable = CheckUsable();
  const absl::StatusOr<grpc::ByteBuffer> bytes = usable.ok() ? Serialize(request) : usable;
  if (!bytes.ok()) return std::make_unique<UnsentRequest>(bytes.status());
  auto pending = std::make_unique<GrpcRequest>(connection_.queues_, stop);
  SetUp(pending->context());
  pending->Start(connection_.channel(channel), *bytes);
  return pending;
}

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

}  // namespace lutd::client
