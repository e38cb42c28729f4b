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
#include "server/rpc/address.h"

namespace lutd {

// Thread-safe.
class Listener {
 public:
  // Takes over the connection, and closes it in the end.
  using Serve = std::function<void(int listening_fd, int fd)>;

  Listener(std::vector<Port> ports, uint32_t max_connections, std::chrono::milliseconds timeout);
  ~Listener() { Stop(); }

  // Start and Stop are for one thread. Connections outlast both.
  void Start(Serve serve);
  void Stop();

  // Breaks those connections that take no more data, of the peers that gRPC gives these names.
  // Until then, a cancelled call waits for its last write.
  void BreakJammed(const std::set<std::string>& peers);
  void BreakAll();

  uint32_t connections();
  uint64_t turned_away() const;

 private:
  struct Connection {
    ino_t inode;       // The descriptor is another's once that differs.
    std::string host;  // Raw. Empty for a Unix socket.
    uint16_t port;
    uint64_t serial;
  };
  using Connections = std::map<int, Connection>;

  // A copy of the descriptor, which its owner cannot close meanwhile. -1 if it has done so already.
  static FileDescriptor Borrow(const Connections::value_type& connection);

  void AcceptUntilStopped(const Serve& serve);
  bool Admit(int fd, Connection connection);
  void ForgetClosed();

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

}  // namespace lutd
