#include "server/rpc/admission/gate.h"

#include <algorithm>
#include <utility>

#include "common/random_id.h"
#include "lutd/limits.h"

namespace lutd::rpc {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kAtOnce{0};
constexpr milliseconds kGrace{500};
constexpr uint64_t kGraceBytesPerMs = 32 * kKiB;
constexpr std::chrono::seconds kQuietTime{10};

}  // namespace

// A request that has arrived takes up memory whether it has a seat or not, so it does not wait.
Gate::Gate(const Bounds& bounds, std::optional<Tokens> tokens, Warn warn)
    : bounds(bounds),
      tokens(std::move(tokens)),
      lane_key(bounds.lanes == 0 ? "" : RandomId()),
      calls({"another call (--max-calls)", bounds.calls, kAtOnce, 4 * kGrace}),
      streams({"another stream (--max-streams)", bounds.streams, kAtOnce, bounds.client_timeout}),
      updates({"another update (--max-calls)", bounds.calls, kAtOnce, 4 * kGrace}),
      uploads(
          {"another update (--max-uploads)", bounds.uploads, bounds.client_timeout, 2 * kGrace}),
      local_arrivals(
          {"another request to arrive", Bounds::kLocalArrivals, engine::kMaxQueueTime, kGrace}),
      request_bytes({"a request (--max-inflight-bytes)", bounds.request_bytes(), kAtOnce, kGrace}),
      // The oldest guest is never evicted, and must not keep any other out.
      reply_bytes({"a reply (--max-inflight-bytes)",
                   std::max(bounds.inflight_bytes, 2 * kMaxMessageBytes), engine::kMaxQueueTime,
                   kGrace, kGraceBytesPerMs}),
      warn_(std::move(warn)) {}

void Gate::WarnRarely(absl::StatusCode code, const std::function<std::string()>& line) {
  {
    const std::lock_guard lock(mutex_);
    const auto now = Guest::Clock::now();
    if (!warn_ || now < quiet_until_[code]) return;
    quiet_until_[code] = now + kQuietTime;
  }
  warn_(line());
}

}  // namespace lutd::rpc
