// What the daemon tells Prometheus. No name or label holds anything that a client chose.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/lane/lanes.h"
#include "server/metrics/request_counter.h"
#include "server/rpc/admission/gate.h"
#include "server/rpc/transport/address.h"
#include "server/rpc/transport/listener.h"

namespace lutd::metrics {

class Metrics {
 public:
  // All four must outlive its scrapes.
  Metrics(const engine::Engine& engine, const rpc::Gate& gate, rpc::Listener& listener,
          const lane::server::Lanes& lanes);
  ~Metrics();

  RequestCounter CounterFor(const std::string& method);

  // Serves /metrics over HTTP from now on. Returns the address, with the real port.
  absl::StatusOr<rpc::Address> Expose(rpc::Address address);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace lutd::metrics
