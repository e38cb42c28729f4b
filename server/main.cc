// lutd, the daemon.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/quote.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/host/host_backend.h"
#include "lutd/detail/macros.h"
#include "server/flags.h"
#include "server/rpc/server.h"
#include "server/store/memory_store.h"

namespace lutd {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> ChooseBackend(const Flags& flags) {
  CudaOptions cuda{.device = flags.device};
  HostOptions host;
  if (flags.placement == "per-sm") cuda.max_cluster_size = host.max_cluster_size = 1;

  std::string why_not = "--backend asks for it";
  if (flags.backend != "host") {
    if (std::unique_ptr<Backend> backend = MakeCudaBackend(cuda, why_not)) {
      spdlog::info("using the cuda back end: found {}", backend->device().description);
      return backend;
    }
    if (flags.backend == "cuda") {
      return absl::UnavailableError(absl::StrCat("cannot use the cuda back end: ", why_not));
    }
  }
  spdlog::info("using the host back end: {}", why_not);
  return MakeHostBackend(host);
}

absl::StatusOr<std::vector<FileDescriptor>> ClaimAddresses(const Flags& flags) {
  std::vector<FileDescriptor> claims;
  for (const Address& address : flags.listen) {
    LUTD_ASSIGN_OR_RETURN(const bool local, IsLocal(address));
    if (!local && !flags.insecure) {
      return Invalid(
          "other machines can reach ", Quote(address.ToString()),
          ", and anyone there could read and change tables; pass --insecure to allow that");
    }
    LUTD_ASSIGN_OR_RETURN(FileDescriptor claim, Claim(address));
    claims.push_back(std::move(claim));
  }
  return claims;
}

absl::Status Serve(const Flags& flags) {
  // Blocked before any thread starts, so that only sigwait takes them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // Losing the reader of the log is no reason to stop.

  // Addresses come first, so that a second daemon fails without disturbing the first one's GPU.
  LUTD_ASSIGN_OR_RETURN(const auto claims, ClaimAddresses(flags));
  LUTD_ASSIGN_OR_RETURN(auto backend, ChooseBackend(flags));
  LUTD_ASSIGN_OR_RETURN(const auto engine,
                        Engine::Start(std::move(backend), MakeMemoryStore(), flags.engine));
  LUTD_ASSIGN_OR_RETURN(const auto server, Server::Start(*engine, flags.listen));
  for (const Address& address : server->addresses()) {
    std::cout << "lutd listening on " << address.ToString() << '\n' << std::flush;
  }

  int signal = 0;
  sigwait(&stop_signals, &signal);
  spdlog::info("draining for at most {} ms", flags.drain_timeout.count());
  server->Drain(flags.drain_timeout);
  spdlog::info("stopped");
  return absl::OkStatus();
}

}  // namespace
}  // namespace lutd

int main(int argc, char** argv) {
  const std::variant<lutd::Flags, int> flags = lutd::ParseFlags(argc, argv);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;

  spdlog::set_default_logger(spdlog::stderr_logger_mt("lutd"));
  const absl::Status status = lutd::Serve(std::get<lutd::Flags>(flags));
  if (status.ok()) return EXIT_SUCCESS;
  spdlog::error("{}", std::string(status.message()));
  return absl::IsInvalidArgument(status) ? lutd::kUsageExitStatus : EXIT_FAILURE;
}
