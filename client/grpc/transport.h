// The gRPC transport for lookups. It copies each tensor's bytes only once.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <memory>

#include "client/grpc/queue_pool.h"
#include "client/transport.h"
#include "lutd/v1/lookup.pb.h"
#include "proto/convert/payloads.h"

namespace lutd::client {

// Adds to a finished RPC's status what its trailers say: the reason, and who made the error.
AttemptResult AttemptResultOf(absl::Status status, const grpc::ClientContext& context);

class GrpcRequest final : public PendingRequest {
 public:
  explicit GrpcRequest(QueuePool& queues) : queue_(queues.Borrow()) {}
  ~GrpcRequest() override;

  grpc::ClientContext& context() { return context_; }
  // If the request cannot be sent, Finish gives the error.
  void Start(const absl::StatusOr<std::shared_ptr<grpc::Channel>>& channel, const Request& request);
  AttemptResult Finish() override;

 private:
  absl::Status Read();
  void Await();

  const QueuePool::Loan queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> rpc_;  // Null once it has ended.
  absl::Status send_error_;
  grpc::Status status_;
  grpc::ByteBuffer wire_reply_;
  convert::Payloads payloads_;
  v1::LookupResponse response_;
};

}  // namespace lutd::client
