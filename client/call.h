// The RPCs and exchanges behind one call of a Client's method: their deadline, and their retries.
#pragma once

#include <grpcpp/client_context.h>

#include <chrono>
#include <functional>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "client/connection.h"
#include "client/exchange.h"

namespace lutd {

class ClientCall {
 public:
  using Clock = lane::Link::Clock;
  // Makes one RPC, and finishes it unless it fails for a reason of its own.
  using Rpc = std::function<absl::Status(v1::LutService::Stub&, grpc::ClientContext&)>;

  explicit ClientCall(const Connection& connection, bool has_timeout = true);

  absl::Status Once(const Rpc& rpc) const { return Try(rpc).status; }
  absl::Status WithRetries(const Rpc& rpc) const;

  // Sends the request, on a lane if it can, and does not wait.
  std::unique_ptr<Exchange> Start(const Request& request, size_t channel) const;
  // Likewise, but waits, and has retries.
  absl::StatusOr<std::unique_ptr<Exchange>> Send(const Request& request) const;
  bool has_lanes() const { return connection_.session() != nullptr; }

  // What the client has been told, which it must not go back on. `Send` sees to both by itself.
  Seen seen() const { return connection_.floor_.seen(); }
  void Note(std::string_view catalog_id, uint64_t generation) const;

  // Shared memory, or UNIMPLEMENTED if this client cannot have any.
  absl::StatusOr<lane::Mapping> Allocate(uint64_t size_bytes, Location location) const;

  void Report(uint64_t done_bytes, uint64_t total_bytes) const {
    if (const auto& report = connection_.options_.on_progress) report(done_bytes, total_bytes);
  }

 private:
  void SetUp(grpc::ClientContext& context) const;
  Outcome Try(const Rpc& rpc) const;
  absl::Status Retry(absl::FunctionRef<Outcome()> attempt) const;

  std::unique_ptr<Exchange> StartOnLane(const Request& request) const;
  std::unique_ptr<Exchange> StartOnChannel(Request request, size_t channel) const;
  Outcome OpenSession() const;  // Needs `opening_mutex_`.

  const Connection& connection_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

// The pauses between tries. They are random, so that clients do not all come back at once.
class Backoff {
 public:
  std::chrono::milliseconds Next();

 private:
  int longest_ms_ = 25;
};

absl::StatusOr<Listing> ListTables(const ClientCall& call);

// Client::Lookup, in as many requests as it takes. With `out`, there is one lookup.
absl::StatusOr<LookupResults> RunLookups(const ClientCall& call,
                                         std::span<const LookupRequest> lookups,
                                         const Consistency& consistency,
                                         const TensorSpan* out = nullptr);

}  // namespace lutd
