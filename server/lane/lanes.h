// Serves clients on this machine through shared memory, with a thread for each lane.
#pragma once

#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/file_descriptor.h"
#include "common/mutex.h"
#include "common/threads.h"
#include "proto/lane/link.h"
#include "server/engine/engine.h"
#include "server/lane/in_place_lookups.h"
#include "server/metrics/metrics.h"

namespace lutd::lane::server {

// Thread-safe.
class Lanes {
 public:
  struct Options {
    std::function<bool(const std::string&)> is_key;  // A client must present one that passes.
    std::function<std::string(const std::string&)> answer;  // To a client's challenge.
    uint32_t max_lanes;
    // How long a send may wait for the client, and a lane with a large segment may be idle.
    std::chrono::milliseconds client_timeout;
  };

  // The engine must outlive it.
  Lanes(engine::Engine& engine, Options options) : engine_(engine), options_(std::move(options)) {}
  ~Lanes() { Close({}); }

  // To be called before Serve.
  void Open(metrics::RequestCounter count) { count_ = std::move(count); }
  // Takes a non-blocking socket. It counts as a lane only once the client has given a key.
  void Serve(FileDescriptor socket);

  // Ends the lanes whose key no longer passes, and cancels their requests.
  void EndRevoked();
  // Ends each lane after its current request. The client then tries gRPC, which tells it why.
  void Refuse();
  // Calls Refuse and waits for the lanes to end. Cancels the requests still open at the deadline.
  void Close(Link::Deadline deadline);

  uint32_t size() const;  // Of those that have been admitted.

 private:
  class Handler;

  struct Lane {
    explicit Lane(FileDescriptor socket) : link(std::move(socket), End::kDaemon) {}

    // Ends it after its current request, if it has one. Any thread may call it.
    void Finish() {
      is_ending = true;
      link.Shutdown(SHUT_RD);
    }

    Link link;
    // Set while a lane with a large segment waits for a request.
    std::atomic<Link::Clock::time_point> idle_since = Link::kNever;
    std::atomic<bool> is_ending = false;
    std::atomic<bool> is_revoked = false;
    std::optional<std::string> key;  // Once it is admitted. Guarded by the lanes' mutex.
  };

  absl::Status Admit(Lane& lane, const std::string& key);
  void Run(std::list<Lane>::iterator lane);
  // Makes a segment. If host memory is short, it ends idle lanes to get theirs.
  absl::StatusOr<engine::NewSegment> Share(uint64_t size_bytes, engine::Memory memory,
                                           engine::Purpose purpose);
  // Returns once the lane's segment is let go, or false if there is no lane to end.
  bool EndLongestIdle();
  std::shared_ptr<Buffers> BuffersOf(const std::string& session);

  engine::Engine& engine_;
  const Options options_;
  metrics::RequestCounter count_;

  mutable Mutex mutex_;
  std::condition_variable ended_;
  bool is_refusing_ ABSL_GUARDED_BY(mutex_) = false;
  std::list<Lane> lanes_ ABSL_GUARDED_BY(mutex_);
  uint32_t admitted_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, std::weak_ptr<Buffers>> sessions_ ABSL_GUARDED_BY(mutex_);

  Threads threads_;
};

}  // namespace lutd::lane::server
