// Puts a server under load, times each request and checks each reply.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/lutctl/load/latencies.h"
#include "common/rope.h"
#include "lutd/tensor.h"

namespace lutd::lutctl::load {

struct Options {
  uint64_t rows = 16384;  // This and the next give the size of the random table.
  uint64_t row_bytes = 4;
  uint64_t index_bytes = sizeof(uint32_t);  // Or of a key.
  uint64_t lookups = 1024;                  // In a request.
  uint32_t clients = 1;
  // Requests a second, from all clients together. Each is then timed from when it was due, however
  // late earlier ones make it. By default, a client sends one as soon as it has checked the last.
  std::optional<double> rate = std::nullopt;
  std::chrono::nanoseconds duration = std::chrono::seconds(5);
};

// Makes a table of random bytes. The seed is fixed, so the same size gives the same bytes.
absl::StatusOr<Tensor> RandomTable(uint64_t rows, uint64_t row_bytes);

struct Gather {
  Tensor indices;  // Uniformly random, as uint32.
  Tensor rows;
};

// Makes a few different gathers, so that a stale reply is noticed. Their rows are worked out here,
// so that checking a reply takes one comparison.
absl::StatusOr<std::vector<Gather>> MakeGathers(const Tensor& table, uint64_t lookups);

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

// From now on SIGINT, SIGTERM and SIGHUP end the load, also one that is yet to start, and not the
// process. A second such signal does end the process.
void StopLoadOnSignals();

// Warms up first. Ends at the first error or wrong reply, and at one of those signals.
absl::StatusOr<Report> Run(const Options& options, std::span<const Gather> gathers,
                           const Connect& connect);

// `via` names the transport. The JSON is a stable interface; the text is not.
std::string ToText(const Options& options, const Report& report, const std::string& via);
std::string ToJson(const Options& options, const Report& report, const std::string& via);

}  // namespace lutd::lutctl::load
