// What the daemon tells Prometheus. No name or label holds anything that a client chose.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/lane/lanes.h"
#include "server/request_counter.h"
#include "server/rpc/address.h"
#include "server/rpc/gate.h"
#include "server/rpc/listener.h"

namespace lutd {

class Metrics {
 public:
  // All four must outlive its scrapes.
  Metrics(const Engine& engine, const Gate& gate, Listener& listener, const lane::Lanes& lanes);
  ~Metrics();

  RequestCounter CounterFor(const std::string& method);

  // Serves /metrics over HTTP from now on. Returns the address, with the real port.
  absl::StatusOr<Address> Expose(Address address);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace lutd
