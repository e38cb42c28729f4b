// Serves a test's own service in place of a daemon.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

namespace lutd::test {

// On a free port of loopback. The service must outlive it.
class MockServer {
 public:
  explicit MockServer(grpc::Service& service)
      : server_(grpc::ServerBuilder()
                    .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                    .RegisterService(&service)
                    .BuildAndStart()) {}

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

 private:
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace lutd::test
