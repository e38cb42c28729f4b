// A request over gRPC, which copies each payload once.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <memory>

#include "client/exchange.h"
#include "client/spare_queues.h"
#include "lutd/v1/lookup.pb.h"
#include "proto/convert/payloads.h"

namespace lutd {

// What became of an RPC that has finished with this status.
Outcome OutcomeOf(absl::Status status, const grpc::ClientContext& context);

class GrpcExchange final : public Exchange {
 public:
  explicit GrpcExchange(SpareQueues& spares) : queue_(spares.Borrow()) {}
  ~GrpcExchange() override;

  grpc::ClientContext& context() { return context_; }
  // Finish gives its errors.
  void Start(const absl::StatusOr<std::shared_ptr<grpc::Channel>>& channel, const Request& request);
  Outcome Finish() override;

 private:
  absl::Status Read();
  void Await();

  const SpareQueues::Loan queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> rpc_;  // Null once it has ended.
  absl::Status unsent_;
  grpc::Status status_;
  grpc::ByteBuffer reply_;
  convert::Payloads payloads_;
  v1::LookupResponse response_;
};

}  // namespace lutd
