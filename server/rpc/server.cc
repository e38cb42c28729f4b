#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

#include <mutex>
#include <utility>

#include "common/every.h"
#include "lutd/limits.h"
#include "proto/start_grpc.h"
#include "server/rpc/admission/patrol.h"
#include "server/rpc/admission/reflection_guard.h"
#include "server/rpc/native/service.h"
#include "server/rpc/transport/grpc_service.h"
#include "server/rpc/transport/health.h"

namespace lutd::rpc {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPatrolInterval{100};
// Clients connect again by themselves.
constexpr milliseconds kIdleConnectionTime = std::chrono::minutes(10);
constexpr milliseconds kLeastPingInterval{5000};

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const std::optional<TlsFiles>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                      : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->ca;
  options.pem_key_cert_pairs = {{tls->key, tls->cert}};
  return grpc::SslServerCredentials(options);
}

void SetBounds(const Bounds& bounds, grpc::ServerBuilder& builder) {
  const auto set = [&](const char* name, int64_t value) {
    builder.AddChannelArgument(name, static_cast<int>(value));
  };
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetMaxSendMessageSize(kMaxMessageBytes);
  // The last resort, since the quota drops any call or connection. The gate acts well before it.
  // Its threads serve only health and reflection.
  builder.SetResourceQuota(
      grpc::ResourceQuota()
          .Resize(2 * bounds.request_bytes())
          .SetMaxThreads(static_cast<int>(bounds.connections + bounds.streams + 1024)));
  set(GRPC_ARG_MAX_CONCURRENT_STREAMS, Bounds::kCallsPerConnection);
  // The probe would widen every call's window, whether or not the call is being read.
  set(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  set(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, Bounds::kUnreadBytes);
  set(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, Bounds::kUnreadBytes);

  set(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, bounds.client_timeout.count());
  set(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionTime.count());
  set(GRPC_ARG_KEEPALIVE_TIME_MS, bounds.client_timeout.count());
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, bounds.client_timeout.count());
  set(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  set(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  set(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kLeastPingInterval.count());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(engine::Engine& engine,
                                                      std::vector<Port> ports,
                                                      const ServerOptions& options) {
  StartGrpc();
  static std::once_flag once;
  std::call_once(once, grpc::reflection::InitProtoReflectionServerBuilderPlugin);

  std::unique_ptr<Server> server(new Server(engine, std::move(ports), options));
  grpc::ServerBuilder builder;
  server->service_->AddTo(builder);
  builder.RegisterService(server->health_.get());
  SetBounds(options.bounds, builder);
  std::vector<decltype(MakeReflectionGuard(server->gate_))> interceptors;
  interceptors.push_back(MakeReflectionGuard(server->gate_));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));
  const std::shared_ptr acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      CredentialsFor(options.tls));
  server->server_ = builder.BuildAndStart();
  if (!server->server_) return absl::UnavailableError("gRPC cannot start");

  server->service_->Start();
  const auto serve = [acceptor](int listening_fd, int fd) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.listener_fd = listening_fd;
    connection.fd = fd;
    acceptor->HandleNewConnection(&connection);
  };
  server->lanes_.Open(server->metrics_.CounterFor("Lane"));
  server->listener_.Start(serve, std::bind_front(&lane::server::Lanes::Serve, &server->lanes_));
  return server;
}

Server::Server(engine::Engine& engine, std::vector<Port> ports, const ServerOptions& options)
    : gate_(options.bounds, options.tokens, options.warn),
      listener_(std::move(ports), options.bounds.connections, options.bounds.client_timeout),
      lanes_(engine, {gate_.lane_key, options.bounds.lanes, options.bounds.client_timeout}),
      metrics_(engine, gate_, listener_, lanes_),
      service_(std::make_unique<GrpcService>(AllMethods(), engine, gate_, metrics_)),
      health_(std::make_unique<Health>(options.bounds.connections)),
      patrol_(Every(kPatrolInterval, [this, patrol = Patrol(gate_, listener_)]() mutable {
        patrol.MakeRound();
        if (Guest::Clock::now() > hang_up_at_.load()) listener_.BreakAll();
      })) {}

Server::~Server() {
  if (server_) Drain({});
}

void Server::Refuse() {
  gate_.is_draining = true;
  lanes_.Refuse();
  health_->StopServing();
}

void Server::Drain(milliseconds timeout) {
  if (hang_up_at_.load() != Guest::kNever) return;
  Refuse();
  listener_.Stop();
  const auto deadline = Guest::Clock::now() + timeout;
  hang_up_at_ = deadline + kPatrolInterval;  // gRPC would wait for a jam.
  server_->Shutdown(std::chrono::system_clock::now() + timeout);
  service_->Stop();
  lanes_.Close(deadline);
}

}  // namespace lutd::rpc
