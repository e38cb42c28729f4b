#include "server/rpc/admission/stall_monitor.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/errors.h"
#include "lutd/limits.h"
#include "server/rpc/admission/call_state.h"

namespace lutd::rpc {
namespace {

constexpr std::chrono::milliseconds kStalledAfter{500};

// Subtracts, and stops at zero.
uint64_t Minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

}  // namespace

std::set<std::string> StallMonitor::Check(const std::map<std::string, Traffic>& totals) {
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

void StallMonitor::UpdatePeers(const std::map<std::string, Traffic>& totals) {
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
void StallMonitor::ShedArrivals(const std::vector<CallState*>& readers) {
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

}  // namespace lutd::rpc
