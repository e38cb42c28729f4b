#include "server/rpc/gate.h"

#include <algorithm>
#include <utility>

#include "lutd/limits.h"
#include "server/rpc/visit.h"

namespace lutd {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kAtOnce{0};
constexpr milliseconds kGrace{500};
constexpr uint64_t kGraceBytesPerMs = 32 * kKiB;
constexpr std::chrono::seconds kQuietTime{10};

// So that the oldest guest, which is never evicted, cannot keep any other out.
uint64_t AtLeastTwoMessages(uint64_t size_bytes) {
  return std::max(size_bytes, 2 * kMaxMessageBytes);
}

}  // namespace

// A request that has arrived takes up memory whether it has a seat or not, so it does not wait.
Gate::Gate(const Bounds& bounds, std::optional<Tokens> tokens, Warn warn)
    : bounds(bounds),
      tokens(std::move(tokens)),
      calls({"another call (--max-calls)", bounds.calls, kAtOnce, 4 * kGrace}),
      streams({"another stream (--max-streams)", bounds.streams, kAtOnce, bounds.client_timeout}),
      uploads({"another update (--max-uploads)", bounds.uploads, kMaxQueueTime, 2 * kGrace}),
      arrivals({"another request to arrive", Bounds::kArrivals, kMaxQueueTime, kGrace}),
      request_bytes({"a request (--max-inflight-bytes)",
                     AtLeastTwoMessages(2 * bounds.inflight_bytes), kAtOnce, kGrace}),
      reply_bytes({"a reply (--max-inflight-bytes)", AtLeastTwoMessages(bounds.inflight_bytes),
                   kMaxQueueTime, kGrace, kGraceBytesPerMs}),
      warn_(std::move(warn)) {}

std::set<std::string> Gate::Patrol() {
  std::set<std::string> stuck;
  const std::lock_guard lock(mutex_);
  for (Visit* const visit : visits_) {
    if (visit->CutOffIfOverdue()) stuck.insert(visit->peer());
  }
  return stuck;
}

void Gate::WarnRarely(absl::StatusCode code, const std::function<std::string()>& line) {
  {
    const std::lock_guard lock(mutex_);
    const auto now = Guest::Clock::now();
    if (!warn_ || now < quiet_until_[code]) return;
    quiet_until_[code] = now + kQuietTime;
  }
  warn_(line());
}

}  // namespace lutd
