#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <optional>
#include <random>
#include <thread>

#include "common/checks.h"
#include "lutd/detail/macros.h"
#include "lutd/limits.h"
#include "proto/convert.h"
#include "proto/start_grpc.h"
#include "proto/tls_files.h"

namespace lutd {
namespace {

constexpr int kRetriesAfterRefusals = 3;
constexpr std::chrono::years kForever{100};  // Much more would overflow the clock.

Call::Clock::time_point After(std::chrono::milliseconds time) {
  return time < kForever ? Call::Clock::now() + time : Call::Clock::time_point::max();
}

absl::StatusOr<std::unique_ptr<v1::LutService::Stub>> MakeStub(const std::string& address,
                                                               const ClientOptions& options) {
  if (options.token) LUTD_RETURN_IF_ERROR(CheckToken(*options.token));
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);          // `http_proxy` is meant for the web.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Two clients, two connections.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);    // Notices a daemon that has vanished.
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);  // As older releases have by default.
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);

  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (const std::optional<TlsOptions>& tls = options.tls) {
    LUTD_ASSIGN_OR_RETURN(const TlsFiles files,
                          TlsFiles::Read(tls->ca_file, tls->cert_file, tls->key_file));
    credentials = grpc::SslCredentials({files.ca, files.key, files.cert});
    if (!tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  }
  return v1::LutService::NewStub(grpc::CreateCustomChannel(address, credentials, arguments));
}

}  // namespace

Connection::Connection(const std::string& address, const ClientOptions& options)
    : options_(options), stub_(MakeStub(address, options)) {}

Call::Call(const Connection& connection, bool has_timeout) : connection_(connection) {
  const auto& timeout = connection.options_.timeout;
  if (has_timeout && timeout) deadline_ = After(*timeout);
}

Call::Outcome Call::Try(const Rpc& rpc) const {
  if (!connection_.stub_.ok()) return {connection_.stub_.status(), false};
  grpc::ClientContext context;
  context.set_deadline(deadline_);
  if (const auto& token = connection_.options_.token) {
    context.AddMetadata("authorization", "Bearer " + *token);
  }
  absl::Status status = rpc(**connection_.stub_, context);
  // gRPC cancels the calls that reach a daemon just as it begins to drain.
  if (absl::IsCancelled(status)) status = absl::UnavailableError("the daemon cancelled the call");
  const bool is_unavailable = absl::IsUnavailable(status);
  const bool is_refusal =
      is_unavailable && context.GetServerTrailingMetadata().contains(kServingTrailer);
  if (is_refusal || !(is_unavailable || absl::IsDeadlineExceeded(status))) {
    connection_.has_had_an_answer_ = true;
  }
  return {status, is_refusal};
}

absl::Status Call::WithRetries(const Rpc& rpc) const {
  std::optional<Clock::time_point> give_up;
  Backoff backoff;
  for (int refusals = 0;;) {
    const auto [status, is_refusal] = Try(rpc);
    if (!absl::IsUnavailable(status) || !connection_.has_had_an_answer_) return status;
    if (is_refusal && ++refusals > kRetriesAfterRefusals) return status;
    if (!give_up) give_up = std::min(After(connection_.options_.retry_for), deadline_);
    const std::chrono::milliseconds pause = backoff.Next();
    if (Clock::now() + pause >= *give_up) return status;
    std::this_thread::sleep_for(pause);
  }
}

std::chrono::milliseconds Backoff::Next() {
  std::random_device random;
  const int pause_ms = std::uniform_int_distribution(longest_ms_ / 2, longest_ms_)(random);
  longest_ms_ = std::min(2 * longest_ms_, 500);
  return std::chrono::milliseconds(pause_ms);
}

}  // namespace lutd
