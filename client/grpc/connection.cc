#include "client/grpc/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cstring>
#include <optional>
#include <utility>

#include "client/grpc/loopback.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/start_grpc.h"

namespace lutd::client {
namespace {

// Returns the path of a `unix:` address, or "". One with URI escapes is not decoded.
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

grpc::ChannelArguments ArgumentsFor(std::string_view address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A proxy from the environment is meant for the web, and would take a token off this machine.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetString("grpc.address_http_proxy_enabled_addresses", "");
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
  return arguments;
}

// Reads the TLS files, if there are any, and checks that the token may be sent.
absl::StatusOr<TlsFiles> PrepareAccess(const std::string& address, const ClientOptions& options) {
  if (options.token) LUTD_RETURN_IF_ERROR(CheckToken(*options.token));
  if (const std::optional<TlsOptions>& tls = options.tls) {
    return TlsFiles::Read(tls->ca_file, tls->cert_file, tls->key_file);
  }
  if (!options.token || options.insecure || IsLocalAddress(address)) return TlsFiles{};
  return Invalid(Quote(address), " is not a loopback address, so the token would cross the ",
                 "network in the clear; use TLS, or allow it with `insecure` (in lutctl, ",
                 "--insecure or LUTD_INSECURE=1)");
}

// The count of forks in the process that started gRPC.
constexpr uint64_t kNotStarted = UINT64_MAX;
std::atomic<uint64_t> forks_at_start = kNotStarted;

}  // namespace

bool IsGrpcInherited() {
  return forks_at_start != kNotStarted && forks_at_start != lane::client::Forks();
}

Connection::Connection(std::string address, const ClientOptions& options)
    : address_(std::move(address)),
      options_(options),
      socket_path_(SocketPathOf(address_)),
      names_replicas_(NamesReplicas(address_)),
      tls_files_(PrepareAccess(address_, options)) {}

absl::Status Connection::Open() const {
  LUTD_RETURN_IF_ERROR(tls_files_.status());
  if (IsGrpcInherited()) {
    return absl::FailedPreconditionError(
        "this call needs gRPC, which does not work in a process that was forked after its parent "
        "had used it; fork before the first call of any Client, or exec in the child");
  }
  std::call_once(open_once_, &Connection::MakeChannels, this);
  return absl::OkStatus();
}

std::unique_ptr<Connection> Connection::Renew() const {
  auto renewed = std::make_unique<Connection>(address_, options_);
  renewed->offer_ = offer_.load();  // It lasts, since this connection is never destroyed.
  return renewed;
}

void Connection::MakeChannels() const {
  forks_at_start = forks_;
  StartGrpc();
  grpc::ChannelArguments arguments = ArgumentsFor(address_);
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (const std::optional<TlsOptions>& tls = options_.tls) {
    credentials = grpc::SslCredentials({tls_files_->ca, tls_files_->key, tls_files_->cert});
    if (!tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  }
  while (channels_.size() < (names_replicas_ ? kChannelsToReplicas : kChannels)) {
    channels_.push_back(grpc::CreateCustomChannel(address_, credentials, arguments));
  }
  stub_ = v1::LutService::NewStub(channels_.front());
}

std::shared_ptr<lane::client::Session> Connection::session() const {
  const MutexLock lock(session_mutex_);
  if (session_ && session_->is_closed()) session_.reset();
  return session_;
}

}  // namespace lutd::client
