// One call of a Client's method: the deadline, transports and retries of the RPCs that it makes.
#pragma once

#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "client/grpc/connection.h"
#include "client/lane/late_writes.h"
#include "client/transport.h"

namespace lutd::client {

class Call {
 public:
  using Clock = lane::Link::Clock;
  // Makes one RPC. It may leave the RPC unfinished only if it has cancelled it.
  using Rpc = absl::FunctionRef<absl::Status(v1::LutService::Stub&, grpc::ClientContext&)>;

  explicit Call(const Connection& connection, bool has_timeout = true);

  // Returns why this client can make no RPC at all, or OK.
  absl::Status CheckUsable() const { return connection_.Open(); }

  absl::Status Once(Rpc rpc) const { return Try(rpc).status; }
  absl::Status WithRetries(Rpc rpc) const {
    return Retry([&] { return Try(rpc); });
  }

  // For RPCs that are under way side by side. Sets the deadline and the token, and returns the stub
  // to use. Requires that CheckUsable has succeeded.
  v1::LutService::Stub& SetUp(grpc::ClientContext& context) const;

  // Sends the request on that gRPC channel, and does not wait. Any thread may call it. A stop
  // cancels the request.
  std::unique_ptr<PendingRequest> StartOnChannel(Request request, size_t channel,
                                                 const std::stop_token& stop = {}) const;
  // Sends the request, waits for its reply, and tries again after an error that may pass.
  absl::StatusOr<std::unique_ptr<PendingRequest>> Send(const Request& request) const;
  bool has_lanes() const { return connection_.session() != nullptr; }
  // Has a pipeline serve the lookups, with retries. Returns nothing if that declines them.
  absl::StatusOr<std::optional<LookupResults>> RunPipeline(std::span<const LookupRequest> lookups,
                                                           const Consistency& consistency,
                                                           const TensorSpan* out) const;

  // Read and raise the client's minimum generation. `Send` does both by itself.
  MinGeneration min_generation() const { return connection_.min_generation_.Get(); }
  void OnReply(std::string_view catalog_id, uint64_t generation) const;
  // Record there each generation that the user is given.
  SeenGenerations& seen() const { return connection_.seen_; }

  // Waits until no lookup that timed out earlier can still write to `out`. `Send` does that too.
  absl::Status AwaitLateWrites(Bytes out) const {
    return lane::client::AwaitLateWrites(out, deadline_);
  }

  // Allocates memory that the daemon shares. Gives UNIMPLEMENTED if this client has no lanes.
  absl::StatusOr<lane::client::Mapping> Allocate(uint64_t size_bytes, Location location) const;

  void ReportProgress(uint64_t done_bytes, uint64_t total_bytes) const {
    if (const auto& report = connection_.options_.on_progress) report(done_bytes, total_bytes);
  }

 private:
  AttemptResult Try(Rpc rpc) const;
  // Repeats an attempt that is UNAVAILABLE or has reason kSkipped, as `retry_for` describes.
  absl::Status Retry(absl::FunctionRef<AttemptResult()> attempt) const;

  // Opens the session if it is time to try. Returns null if this client has no lanes now.
  std::shared_ptr<lane::client::Session> FindSession() const;
  std::unique_ptr<PendingRequest> StartOnLane(const Request& request) const;
  AttemptResult GetOffer(lane::Offer& offer) const;
  AttemptResult OpenSession() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(connection_.opening_mutex_);

  const Connection& connection_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

// Adds to a finished RPC's status what its trailers say: the reason, and who made the error.
AttemptResult AttemptResultOf(absl::Status status, const grpc::ClientContext& context);

// The pauses between tries. They are random, so that clients do not all come back at once.
class Backoff {
 public:
  std::chrono::milliseconds Next();

 private:
  int longest_ms_ = 25;
};

absl::StatusOr<Listing> ListTables(const Call& call, bool deleted = false);

// Calls `on_piece` with each piece of a table, and then checks them against its size and CRC-32. A
// piece that has `info` is the first. After an outage the table starts again with such a piece.
absl::Status ReadTable(const Call& call, const std::string& name, const Consistency& consistency,
                       absl::FunctionRef<absl::Status(const v1::ReadTableResponse&)> on_piece);

// Sends one step of a transaction. An error means that the daemon has ended the call.
using SendStep = absl::FunctionRef<absl::Status(const v1::UpdateRequest&)>;
// Commits the steps that `send_steps` sends, unless it returns an error.
absl::StatusOr<Committed> Transact(const Call& call,
                                   absl::FunctionRef<absl::Status(SendStep)> send_steps);

// Does the work of Client::Lookup, in as many requests as it takes. `out` requires a single lookup.
absl::StatusOr<LookupResults> RunLookups(const Call& call, std::span<const LookupRequest> lookups,
                                         const Consistency& consistency,
                                         const TensorSpan* out = nullptr);

}  // namespace lutd::client
