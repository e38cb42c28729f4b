// Evicts calls whose clients have stalled, and bounds the memory of requests that are arriving.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "common/errors.h"
#include "lutd/limits.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/admission/call_state.h"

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

  // To be called at intervals, with each peer's totals. Returns the peers that have a call which
  // was evicted and has not ended.
  std::set<std::string> Check(const std::map<std::string, Traffic>& totals) {
    UpdatePeers(totals);
    const MutexLock lock(admission_.mutex_);
    std::map<std::string, uint64_t> read_bytes = std::exchange(admission_.read_bytes_, {});
    std::vector<CallState*> readers;
    std::set<std::string> stuck;
    for (CallState* const call : admission_.open_calls_) {
      Peer& peer = peers_[call->peer()];
      const CallState::Wait wait = call->wait();
      read_bytes[call->peer()] += call->TakeReadBytes();
      if (wait == CallState::Wait::kToWrite) call->Credit(peer.recent.sent_bytes);
      if (wait == CallState::Wait::kToRead && !call->is_evicted()) {
        call->Credit(peer.recent.received_bytes);
        readers.push_back(call);
        ++peer.readers;
      }
      call->EvictIfOverdue();
      if (call->is_stuck()) stuck.insert(call->peer());
    }
    for (auto& [name, peer] : peers_) {
      peer.arriving_bytes =
          std::min(Minus(peer.arriving_bytes + peer.recent.received_bytes, read_bytes[name]),
                   peer.readers * kMaxMessageBytes);
    }
    ShedArrivals(readers);
    return stuck;
  }

 private:
  struct Peer {
    Traffic total = {};
    Traffic recent = {};          // Since the last check.
    uint64_t arriving_bytes = 0;  // Received, and not yet handed to a call.
    uint32_t readers = 0;         // Its calls that wait for a request.
  };

  static constexpr std::chrono::milliseconds kStalledAfter{500};

  // Subtracts, and stops at zero.
  static uint64_t Minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

  void UpdatePeers(const std::map<std::string, Traffic>& totals) {
    std::map<std::string, Peer> peers;
    for (const auto& [name, total] : totals) {
      const Peer& old = peers_[name];
      peers[name] = {total,
                     {Minus(total.received_bytes, old.total.received_bytes),
                      Minus(total.sent_bytes, old.total.sent_bytes)},
                     old.arriving_bytes};
    }
    peers_ = std::move(peers);
  }

  // Evicts calls until the requests that are arriving fit their bound: stalled ones first, and then
  // the newest. A connection's arriving bytes are taken to be spread evenly over its readers.
  void ShedArrivals(const std::vector<CallState*>& readers) {
    const auto stalled_before = Clock::now() - kStalledAfter;
    std::vector<std::tuple<bool, Clock::time_point, CallState*>> order;
    order.reserve(readers.size());
    for (CallState* const call : readers) {
      order.emplace_back(call->waiting_since.load() < stalled_before, call->wait_start(), call);
    }
    std::ranges::sort(order);
    uint64_t free_bytes = admission_.bounds.request_bytes();
    for (const auto& [is_stalled, start, call] : order) {
      Peer& peer = peers_[call->peer()];
      const uint64_t request_bytes = peer.arriving_bytes / peer.readers;
      if (request_bytes <= Bounds::kSmallBytes || request_bytes <= free_bytes) {
        free_bytes = Minus(free_bytes, request_bytes);
        continue;
      }
      call->Evict(
          MakeError(ErrorReason::kBusy,
                    "the daemon is busy: no room for a request to arrive (--max-inflight-bytes)"));
      peer.arriving_bytes -= request_bytes;
      --peer.readers;
    }
  }

  Admission& admission_;
  std::map<std::string, Peer> peers_;
};

}  // namespace lutd::rpc
