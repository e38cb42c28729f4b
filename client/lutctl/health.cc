// lutctl health. It asks gRPC's standard service, which answers without a token and under overload.
#include <chrono>
#include <iostream>

#include "client/grpc/connection.h"
#include "client/lutctl/commands.h"
#include "common/macros.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "proto/convert/convert.h"

namespace lutd::lutctl {
namespace {

// The check needs a timeout: a daemon that is loading its tables accepts calls but does not answer.
constexpr std::chrono::seconds kTimeout{3};

}  // namespace

absl::Status HealthCommand(const Client& /*client*/, const Arguments& arguments) {
  using grpc::health::v1::Health;
  using Response = grpc::health::v1::HealthCheckResponse;

  ClientOptions options = arguments.client_options;
  options.token.reset();  // It is not sent, so it needs no TLS.
  const client::Connection connection(arguments.server, options);
  LUTD_RETURN_IF_ERROR(connection.Open());
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kTimeout);
  Response response;
  LUTD_RETURN_IF_ERROR(
      convert::FromGrpc(Health::NewStub(connection.channel(0))->Check(&context, {}, &response)));
  if (response.status() != Response::SERVING) return absl::UnavailableError("it is not serving");
  std::cout << "serving\n";
  return absl::OkStatus();
}

}  // namespace lutd::lutctl
