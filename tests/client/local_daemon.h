// A small daemon inside the test, on a socket that a successor can take over.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lutd/client.h"
#include "server/rpc/server.h"
#include "tests/support/assertions.h"
#include "tests/support/engine_calls.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/watched_backend.h"

namespace lutd::test {

class LocalDaemon {
 public:
  LocalDaemon() = default;
  explicit LocalDaemon(rpc::Address address) : address_(std::move(address)) {}

  // Replaces the daemon, if one runs, by an empty one with another catalog id.
  void Start(engine::EngineOptions options = {}, const rpc::ServerOptions& server_options = {}) {
    server_.reset();
    auto owned = std::make_unique<WatchedBackend>();
    backend = owned.get();
    options.max_inflight_bytes = 16 * kMiB;
    engine = StartEngine(std::move(owned), options, store::MakeMemoryStore(retention));
    std::vector<rpc::Port> ports;
    address_ = ports.emplace_back(Must(rpc::Port::Open(address_))).address();
    server_ = Must(rpc::Server::Start(*engine, std::move(ports), server_options));
  }

  std::string address() const { return address_.ToString(); }

  // Changes a table as another client would. Returns the generation.
  uint64_t Put(const std::string& name, const std::vector<int>& rows) const {
    return Must(PutTable(*engine, name, ViewOf(rows)));
  }

  store::Retention retention{.versions = 1, .deleted = {}};  // For the next start.
  const ScratchFolder folder;
  WatchedBackend* backend = nullptr;
  std::unique_ptr<engine::Engine> engine;

 private:
  rpc::Address address_{.path = folder.path() / "lutd.sock"};
  std::unique_ptr<rpc::Server> server_;
};

class ClientTest : public testing::Test {
 protected:
  void SetUp() override { daemon_.Start(); }

  std::vector<int> RowsOf(const std::string& name) const {
    const Tensor table = Must(client_.Get(name)).tensor;
    return {table.values<int>().begin(), table.values<int>().end()};
  }

  LocalDaemon daemon_;
  const Client client_{daemon_.address()};
};

}  // namespace lutd::test
