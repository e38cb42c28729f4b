#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <mutex>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "lutd/limits.h"
#include "proto/start_grpc.h"
#include "server/rpc/service.h"

namespace lutd {
namespace {

void EnableStandardServices() {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Reflection can describe the health service only if its descriptor is linked in.
  grpc::health::v1::HealthCheckRequest::descriptor();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Engine& engine,
                                                      std::vector<Address> addresses) {
  StartGrpc();
  static std::once_flag once;
  std::call_once(once, EnableStandardServices);

  std::unique_ptr<Server> server(new Server);
  server->service_ = MakeService(engine, server->draining_);
  grpc::ServerBuilder builder;
  builder.RegisterService(server->service_.get());
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetMaxSendMessageSize(kMaxMessageBytes);
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    builder.AddListeningPort(addresses[i].ToString(), grpc::InsecureServerCredentials(), &ports[i]);
  }
  server->server_ = builder.BuildAndStart();
  if (!server->server_) return absl::UnavailableError("cannot listen on every address given");

  server->server_->GetHealthCheckService()->SetServingStatus("lutd.v1.LutService", true);
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i].port = ports[i];
  server->addresses_ = std::move(addresses);
  return server;
}

Server::Server() = default;

Server::~Server() {
  if (server_) Drain({});
}

void Server::Drain(std::chrono::milliseconds timeout) {
  if (draining_.exchange(true)) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() + timeout);
}

}  // namespace lutd
