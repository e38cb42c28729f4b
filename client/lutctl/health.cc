// lutctl health. It asks gRPC's standard service, which answers without a token and under overload.
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <chrono>
#include <iostream>
#include <memory>

#include "client/lutctl/commands.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "lutd/detail/macros.h"
#include "proto/convert.h"
#include "proto/start_grpc.h"
#include "proto/tls_files.h"

namespace lutd {
namespace {

// A daemon that is loading its tables accepts connections, and says nothing.
constexpr std::chrono::seconds kTimeout{3};

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const std::string& address,
                                                       const std::optional<TlsOptions>& tls) {
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!tls)
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  LUTD_ASSIGN_OR_RETURN(const TlsFiles files,
                        TlsFiles::Read(tls->ca_file, tls->cert_file, tls->key_file));
  if (!tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  return grpc::CreateCustomChannel(address, grpc::SslCredentials({files.ca, files.key, files.cert}),
                                   arguments);
}

}  // namespace

absl::Status HealthCommand(const Client& /*client*/, const Arguments& arguments) {
  using grpc::health::v1::Health;
  using Response = grpc::health::v1::HealthCheckResponse;

  LUTD_ASSIGN_OR_RETURN(const auto channel,
                        Connect(arguments.server, arguments.client_options.tls));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kTimeout);
  Response response;
  LUTD_RETURN_IF_ERROR(FromGrpc(Health::NewStub(channel)->Check(&context, {}, &response)));
  if (response.status() != Response::SERVING) return absl::UnavailableError("it is not serving");
  std::cout << "serving\n";
  return absl::OkStatus();
}

}  // namespace lutd
