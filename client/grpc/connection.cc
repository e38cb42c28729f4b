#include "client/grpc/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cstring>
#include <optional>

#include "common/checks.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/start_grpc.h"
#include "proto/tls_files.h"

namespace lutd::client {
namespace {

// Returns the path of a `unix:` address, or "". An address with URI escapes is left to gRPC.
std::string SocketPathOf(std::string_view address) {
  if (!address.starts_with("unix:") || address.find_first_of("%?#") != std::string_view::npos) {
    return {};
  }
  return std::string(address.substr(std::strlen("unix:")));
}

// Whether calls are spread over all the address's daemons. A plain HOST:PORT stays with one, since
// the host name may also resolve to daemons that are not its replicas.
bool NamesReplicas(std::string_view address) {
  return address.starts_with("dns:") || address.starts_with("ipv4:") ||
         address.starts_with("ipv6:");
}

absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> MakeChannels(
    const std::string& address, const ClientOptions& options) {
  if (options.token) LUTD_RETURN_IF_ERROR(CheckToken(*options.token));
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);          // `http_proxy` is meant for the web.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // A connection for each channel.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Pings detect a daemon that has vanished or frozen. With replicas to move to, they do so sooner.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, NamesReplicas(address) ? 6'000 : 30'000);
  for (const char* const timeout : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"}) {
    arguments.SetInt(timeout, NamesReplicas(address) ? 10'000 : 20'000);
  }
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (NamesReplicas(address)) {
    arguments.SetLoadBalancingPolicyName("round_robin");
    // A replica that restarts may have a new address.
    arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  }

  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (const std::optional<TlsOptions>& tls = options.tls) {
    LUTD_ASSIGN_OR_RETURN(const TlsFiles files,
                          TlsFiles::Read(tls->ca_file, tls->cert_file, tls->key_file));
    credentials = grpc::SslCredentials({files.ca, files.key, files.cert});
    if (!tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  }
  std::vector<std::shared_ptr<grpc::Channel>> channels(Connection::kChannels);
  for (auto& channel : channels) {
    channel = grpc::CreateCustomChannel(address, credentials, arguments);
  }
  return channels;
}

}  // namespace

Connection::Connection(const std::string& address, const ClientOptions& options)
    : options_(options),
      socket_path_(SocketPathOf(address)),
      names_replicas_(NamesReplicas(address)),
      channels_(MakeChannels(address, options)) {
  if (channels_.ok()) stub_ = v1::LutService::NewStub(channels_->front());
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connection::channel(size_t number) const {
  if (!channels_.ok()) return channels_.status();
  return channels_->at(number);
}

std::shared_ptr<lane::client::Session> Connection::session() const {
  const MutexLock lock(session_mutex_);
  if (session_ && session_->is_closed()) session_.reset();
  return session_;
}

}  // namespace lutd::client
