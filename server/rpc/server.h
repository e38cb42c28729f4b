// The server: gRPC with health and reflection, and lanes, on any number of addresses.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/tls_files.h"
#include "server/engine/engine.h"
#include "server/lane/lanes.h"
#include "server/metrics/metrics.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/admission/tokens.h"
#include "server/rpc/transport/address.h"
#include "server/rpc/transport/failure_log.h"
#include "server/rpc/transport/listener.h"

namespace lutd::rpc {

struct ServerOptions {
  Bounds bounds = {};
  std::optional<TlsFiles> tls = std::nullopt;  // With a `ca`, clients need certificates too.
  std::optional<Tokens> tokens = std::nullopt;
  FailureLog::Warn warn = nullptr;
};

class Server {
 public:
  // The engine must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(engine::Engine& engine,
                                                       std::vector<Port> ports,
                                                       const ServerOptions& options = {});
  ~Server();

  metrics::Metrics& metrics() { return metrics_; }

  // Turns health to NOT_SERVING, and answers new calls with UNAVAILABLE. Waits for nothing.
  void Refuse();

  // Also stops listening, and returns when the calls under way have ended. Those still open after
  // `timeout` are cancelled.
  void Drain(std::chrono::milliseconds timeout);

 private:
  Server(engine::Engine& engine, std::vector<Port> ports, const ServerOptions& options);

  metrics::ServerStats Stats();

  struct Grpc;  // Keeps gRPC's headers out of this one.

  Admission admission_;
  FailureLog log_;
  Listener listener_;
  lane::server::Lanes lanes_;
  metrics::Metrics metrics_;
  const std::unique_ptr<Grpc> grpc_;
  std::atomic<Clock::time_point> disconnect_at_ = kNever;
  std::jthread monitor_;
};

}  // namespace lutd::rpc
