// Puts a server under load, times each request and checks each reply.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "client/lutctl/load/latencies.h"
#include "client/lutctl/load/workload.h"
#include "common/rope.h"

namespace lutd::lutctl::load {

struct Options {
  uint64_t rows = 16384;  // This and the next give the size of the random table.
  uint64_t row_bytes = 4;
  uint64_t lookups = 1024;  // In a request.
  uint32_t clients = 1;
  // Requests a second, from all clients together. Each is then timed from when it was due, however
  // late earlier ones make it. By default, a client sends one as soon as it has checked the last.
  std::optional<double> rate = std::nullopt;
  std::chrono::nanoseconds duration = std::chrono::seconds(5);
};

// One client, on a thread of its own.
class Requester {
 public:
  virtual ~Requester() = default;

  // Puts the indices where the request will take them from. This is not timed.
  virtual void Prepare(const Gather& /*gather*/) {}
  // Sends the gather and returns its rows, which last until the next call.
  virtual absl::StatusOr<Bytes> Send(const Gather& gather) = 0;
};

using Connect = std::function<absl::StatusOr<std::unique_ptr<Requester>>()>;

struct Report {
  Latencies latencies;
  double seconds = 0;
  uint64_t missed = 0;  // Requests that were due, but that their client was too slow to send.
};

// Warms up first. Ends at the first error or wrong reply, and at SIGINT or SIGTERM.
absl::StatusOr<Report> Run(const Options& options, std::span<const Gather> gathers,
                           const Connect& connect);

// `via` names the transport. The JSON is a stable interface; the text is not.
std::string ToText(const Options& options, const Report& report, const std::string& via);
std::string ToJson(const Options& options, const Report& report, const std::string& via);

}  // namespace lutd::lutctl::load
