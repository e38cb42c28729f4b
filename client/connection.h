// The channel that a Client's copies share, and the RPCs behind one call of a method.
#pragma once

#include <grpcpp/client_context.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"

namespace lutd {

class Connection {
 public:
  Connection(const std::string& address, const ClientOptions& options);

 private:
  friend class Call;

  const ClientOptions options_;
  absl::StatusOr<std::unique_ptr<v1::LutService::Stub>> stub_;
  mutable std::atomic<bool> has_had_an_answer_ = false;
};

class Call {
 public:
  using Clock = std::chrono::system_clock;
  // Makes one RPC, and finishes it unless it fails for a reason of its own.
  using Rpc = std::function<absl::Status(v1::LutService::Stub&, grpc::ClientContext&)>;

  explicit Call(const Connection& connection, bool has_timeout = true);

  absl::Status Once(const Rpc& rpc) const { return Try(rpc).status; }
  absl::Status WithRetries(const Rpc& rpc) const;

  void Report(uint64_t done_bytes, uint64_t total_bytes) const {
    if (const auto& report = connection_.options_.on_progress) report(done_bytes, total_bytes);
  }

 private:
  struct Outcome {
    absl::Status status;
    bool is_refusal;  // By a daemon that goes on serving.
  };

  Outcome Try(const Rpc& rpc) const;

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

absl::StatusOr<Listing> ListTables(const Call& call);

// Client::Lookup, in as many requests as it takes.
absl::StatusOr<LookupResults> RunLookups(const Call& call,
                                         const std::vector<LookupRequest>& lookups,
                                         const Consistency& consistency);

}  // namespace lutd
