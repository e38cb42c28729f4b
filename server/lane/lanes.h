// Serves clients on this machine through shared memory, with a thread for each lane.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "common/file_descriptor.h"
#include "common/threads.h"
#include "proto/lane/link.h"
#include "server/engine/engine.h"
#include "server/lane/buffers.h"
#include "server/metrics/request_counter.h"

namespace lutd::lane::server {

// Thread-safe.
class Lanes {
 public:
  struct Options {
    std::string key;  // That admits a client.
    uint32_t max_lanes;
    std::chrono::milliseconds client_timeout;  // For a client to make room for a reply.
  };

  // The engine must outlive it.
  Lanes(engine::Engine& engine, Options options) : engine_(engine), options_(std::move(options)) {}
  ~Lanes() { Close({}); }

  // Comes before the first lane.
  void Open(metrics::RequestCounter count) { count_ = std::move(count); }
  // If there is no room, says so and closes the socket. The socket does not block.
  void Serve(FileDescriptor socket);

  // Each lane ends after the request that it is serving. Its client turns to gRPC, and hears why.
  void Refuse();
  // Also waits for that. At the deadline, it cancels those requests.
  void Close(Link::Deadline deadline);

  uint32_t size() const;

 private:
  class Conversation;

  void Run(std::list<Link>::iterator lane);
  std::shared_ptr<Buffers> Join(const std::string& session);

  engine::Engine& engine_;
  const Options options_;
  metrics::RequestCounter count_;
  std::atomic<bool> is_refusing_ = false;

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable ended_;
  std::list<Link> lanes_;
  std::map<std::string, std::weak_ptr<Buffers>> sessions_;

  Threads threads_;
};

}  // namespace lutd::lane::server
