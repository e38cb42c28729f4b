// What the daemon tells Prometheus. No name or label holds anything that a client chose.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/rpc/address.h"
#include "server/rpc/call.h"
#include "server/rpc/gate.h"
#include "server/rpc/listener.h"

namespace lutd {

// Thread-safe. There is no latency for the end of a stream.
using RequestCounter =
    std::function<void(absl::StatusCode, std::optional<std::chrono::duration<double>> latency)>;

class Metrics {
 public:
  // All three must outlive it.
  Metrics(const Engine& engine, const Gate& gate, Listener& listener);
  ~Metrics();

  RequestCounter CounterFor(const Method& method);

  // Serves /metrics over HTTP from now on. Returns the address, with the real port.
  absl::StatusOr<Address> Expose(Address address);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace lutd
