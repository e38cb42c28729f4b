// What the RPCs behind one call of a Client method have in common.
#pragma once

#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>

#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"

namespace lutd {

struct Call {
  std::unique_ptr<grpc::ClientContext> NewContext() const {
    auto context = std::make_unique<grpc::ClientContext>();
    context->set_deadline(deadline);
    return context;
  }

  void Report(uint64_t done_bytes, uint64_t total_bytes) const {
    if (options.on_progress) options.on_progress(done_bytes, total_bytes);
  }

  v1::LutService::Stub& stub;
  const ClientOptions& options;
  std::chrono::system_clock::time_point deadline;
};

absl::StatusOr<Listing> ListTables(const Call& call);

// Client::Lookup, in as many requests as it takes.
absl::StatusOr<LookupResults> RunLookups(const Call& call,
                                         const std::vector<LookupRequest>& lookups,
                                         const Consistency& consistency);

}  // namespace lutd
