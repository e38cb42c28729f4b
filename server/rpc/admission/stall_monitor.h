// Looks at the calls that wait for their clients, in the light of what their connections carry.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "server/rpc/admission/gate.h"
#include "server/rpc/transport/listener.h"

namespace lutd::rpc {

// gRPC says nothing of a message until all of it has moved. The system's counts tell a slow client
// from a stalled one, and how much memory the requests on their way have taken. For one thread.
class Patrol {
 public:
  Patrol(Gate& gate, Listener& listener) : gate_(gate), listener_(listener) {}

  void MakeRound();

 private:
  struct Link {
    Listener::Traffic total = {};
    Listener::Traffic lately = {};
    uint64_t arriving_bytes = 0;  // Received, and not yet handed to a call.
    uint32_t readers = 0;
  };

  void Measure();
  void ShedArrivals(const std::vector<Visit*>& readers);

  Gate& gate_;
  Listener& listener_;
  std::map<std::string, Link> links_;  // By peer.
};

}  // namespace lutd::rpc
