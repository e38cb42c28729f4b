// Accepts connections for gRPC, which can neither count them nor close one that is stuck.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/file_descriptor.h"
#include "server/rpc/transport/address.h"

namespace lutd::rpc {

// HOST:PORT, from what gRPC calls a peer. Those on Unix sockets all have the empty name.
std::string PeerName(const std::string& grpc_peer);

// Thread-safe.
class Listener {
 public:
  // Takes over the connection, and closes it in the end.
  using Serve = std::function<void(int listening_fd, int fd)>;
  // Likewise. Lanes have a bound of their own, and are not listed here.
  using ServeLane = std::function<void(FileDescriptor socket)>;

  Listener(std::vector<Port> ports, uint32_t max_connections, std::chrono::milliseconds timeout);
  ~Listener() { Stop(); }

  // Start and Stop are for one thread. Connections outlast both.
  void Start(Serve serve, ServeLane serve_lane);
  void Stop();

  struct Traffic {
    uint64_t received_bytes = 0;
    uint64_t sent_bytes = 0;  // That the peer has acknowledged.
  };
  // By peer. The system counts only for TCP.
  std::map<std::string, Traffic> MeasureTraffic();

  // Breaks those of these peers' connections that take no more data. Until then, a cancelled call
  // waits for its last write.
  void BreakJammed(const std::set<std::string>& peers);
  void BreakAll();

  uint32_t connections();
  uint64_t turned_away() const;

 private:
  struct Connection {
    ino_t inode;  // The descriptor is another's once that differs.
    std::string peer;
    uint64_t serial;
  };
  using Connections = std::map<int, Connection>;

  // A copy of the descriptor, which its owner cannot close meanwhile. -1 if it has done so already.
  static FileDescriptor Borrow(const Connections::value_type& connection);

  void AcceptUntilStopped(const Serve& serve, const ServeLane& serve_lane);
  bool Admit(int fd, Connection connection);
  void ForgetClosed();
  Connections List();

  std::vector<Port> ports_;
  const uint32_t max_connections_;
  const std::chrono::milliseconds timeout_;
  const FileDescriptor stop_event_;

  mutable std::mutex mutex_;  // Guards what follows.
  Connections connections_;
  uint64_t admitted_ = 0;
  uint64_t turned_away_ = 0;

  std::jthread thread_;
};

}  // namespace lutd::rpc
