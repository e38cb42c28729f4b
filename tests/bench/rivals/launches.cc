// A kernel launch for each request: inside the client's process, and behind a gRPC server.
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <cstring>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "lutd/v1/service.grpc.pb.h"
#include "proto/convert/convert.h"
#include "proto/start_grpc.h"
#include "tests/bench/launch_baseline.h"
#include "tests/bench/rivals/rivals.h"

namespace lutd::bench {
namespace {

class Launcher final : public load::Requester {
 public:
  Launcher(const Tensor& table, uint32_t lookups, uint32_t threads_per_block)
      : baseline_(table.values<uint32_t>(), lookups), threads_per_block_(threads_per_block) {
    if (table.spec.row_bytes() != 4 || lookups % 4 != 0) {
      throw std::invalid_argument("a launch takes rows of 4 bytes, and a multiple of 4 of them");
    }
  }

  void Prepare(const load::Gather& gather) override { Take(gather.indices.bytes); }
  absl::StatusOr<Bytes> Send(const load::Gather& /*gather*/) override { return Run(); }

  void Take(Bytes indices) {
    std::memcpy(baseline_.indices().data(), indices.data(), indices.size());
  }

  Bytes Run() {
    baseline_.Gather(threads_per_block_);
    return std::as_bytes(baseline_.rows());
  }

 private:
  LaunchBaseline baseline_;
  uint32_t threads_per_block_;
};

// Each call under way has a stream and pinned buffers of its own, which later calls use again.
class LaunchService final : public v1::LutService::Service {
 public:
  LaunchService(const Tensor& table, uint32_t lookups, uint32_t threads_per_block)
      : table_(table), lookups_(lookups), threads_per_block_(threads_per_block) {}

  grpc::Status Lookup(grpc::ServerContext* /*context*/, const v1::LookupRequest* request,
                      v1::LookupResponse* response) override {
    if (request->lookups_size() != 1 ||
        request->lookups(0).gather().indices().data().size() != lookups_ * sizeof(uint32_t)) {
      return {grpc::INVALID_ARGUMENT, "this server takes one gather, of its --lookups"};
    }
    std::unique_ptr<Launcher> launcher = Borrow();
    launcher->Take(convert::BytesOf(request->lookups(0).gather().indices().data()));
    convert::ToProto({{DType::kUint32, {lookups_}}, launcher->Run()}, *response->add_results());
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(launcher));
    return grpc::Status::OK;
  }

 private:
  std::unique_ptr<Launcher> Borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Launcher>(table_, lookups_, threads_per_block_);
    std::unique_ptr<Launcher> launcher = std::move(idle_.back());
    idle_.pop_back();
    return launcher;
  }

  const Tensor& table_;
  const uint32_t lookups_;
  const uint32_t threads_per_block_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Launcher>> idle_;
};

}  // namespace

void ServeLaunches(const Tensor& table, uint32_t lookups, uint32_t threads_per_block) {
  StartGrpc();
  LaunchService service(table, lookups, threads_per_block);
  grpc::ServerBuilder builder;
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 17);
  StartServer(builder.RegisterService(&service))->Wait();
}

std::unique_ptr<load::Requester> LaunchHere(const Tensor& table, uint32_t lookups,
                                            uint32_t threads_per_block) {
  return std::make_unique<Launcher>(table, lookups, threads_per_block);
}

}  // namespace lutd::bench
