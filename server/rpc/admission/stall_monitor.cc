#include "server/rpc/admission/patrol.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "lutd/limits.h"
#include "server/rpc/admission/visit.h"

namespace lutd::rpc {
namespace {

constexpr std::chrono::milliseconds kStalledAfter{500};

uint64_t Minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

}  // namespace

void Patrol::MakeRound() {
  Measure();
  std::set<std::string> stuck;
  {
    const std::lock_guard lock(gate_.mutex_);
    std::map<std::string, uint64_t> read_bytes = std::exchange(gate_.read_bytes_, {});
    std::vector<Visit*> readers;
    for (Visit* const visit : gate_.visits_) {
      Link& link = links_[visit->peer()];
      const Visit::Wait wait = visit->wait();
      read_bytes[visit->peer()] += visit->TakeReadBytes();
      if (wait == Visit::Wait::kToWrite) visit->Credit(link.lately.sent_bytes);
      if (wait == Visit::Wait::kToRead && !visit->is_evicted()) {
        visit->Credit(link.lately.received_bytes);
        readers.push_back(visit);
        ++link.readers;
      }
      if (visit->CutOffIfOverdue()) stuck.insert(visit->peer());
    }
    for (auto& [peer, link] : links_) {
      link.arriving_bytes =
          std::min(Minus(link.arriving_bytes + link.lately.received_bytes, read_bytes[peer]),
                   link.readers * kMaxMessageBytes);
    }
    ShedArrivals(readers);
  }
  if (!stuck.empty()) listener_.BreakJammed(stuck);
}

void Patrol::Measure() {
  std::map<std::string, Link> links;
  for (const auto& [peer, total] : listener_.MeasureTraffic()) {
    const Link& old = links_[peer];
    links[peer] = {total,
                   {Minus(total.received_bytes, old.total.received_bytes),
                    Minus(total.sent_bytes, old.total.sent_bytes)},
                   old.arriving_bytes};
  }
  links_ = std::move(links);
}

// Those that began first may finish, unless they have stalled. A connection's readers count alike.
void Patrol::ShedArrivals(const std::vector<Visit*>& readers) {
  const auto stalled_before = Guest::Clock::now() - kStalledAfter;
  std::vector<std::tuple<bool, Guest::Clock::time_point, Visit*>> order;
  order.reserve(readers.size());
  for (Visit* const visit : readers) {
    order.emplace_back(visit->waiting_since.load() < stalled_before, visit->wait_start(), visit);
  }
  std::ranges::sort(order);
  uint64_t room_bytes = gate_.bounds.request_bytes();
  for (const auto& [is_stalled, start, visit] : order) {
    Link& link = links_[visit->peer()];
    const uint64_t share = link.arriving_bytes / link.readers;
    if (share <= Bounds::kSmallBytes || share <= room_bytes) {
      room_bytes = Minus(room_bytes, share);
      continue;
    }
    visit->Evict(absl::UnavailableError(
        "the daemon is busy: no room for a request to arrive (--max-inflight-bytes)"));
    link.arriving_bytes -= share;
    --link.readers;
  }
}

}  // namespace lutd::rpc
