// Evicts calls whose clients have stalled, and bounds the memory of requests that are arriving.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/rpc/admission/admission.h"

namespace lutd::rpc {

// What a connection has carried.
struct Traffic {
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;  // Only those that the peer has acknowledged.
};

// gRPC reports a message only once all of it has moved, so this uses the system's counts of each
// connection's bytes to tell a slow client from a stalled one. For one thread.
class StallMonitor {
 public:
  explicit StallMonitor(Admission& admission) : admission_(admission) {}

  // To be called at intervals, with each peer's totals. Returns the peers that have a stuck call.
  std::set<std::string> Check(const std::map<std::string, Traffic>& totals);

 private:
  struct Peer {
    Traffic total = {};
    Traffic recent = {};          // Since the last check.
    uint64_t arriving_bytes = 0;  // Received, and not yet handed to a call.
    uint32_t readers = 0;         // Its calls that wait for a request.
  };

  void UpdatePeers(const std::map<std::string, Traffic>& totals);
  void ShedArrivals(const std::vector<CallState*>& readers);

  Admission& admission_;
  std::map<std::string, Peer> peers_;
};

}  // namespace lutd::rpc
