#include "server/rpc/admission/admission.h"

#include <algorithm>
#include <utility>

#include "common/errors.h"
#include "common/random_id.h"
#include "lutd/limits.h"

namespace lutd::rpc {
namespace {

constexpr std::chrono::milliseconds kNoWait{0};
constexpr std::chrono::milliseconds kGrace{500};
constexpr uint64_t kGraceBytesPerMs = 32 * kKiB;

}  // namespace

Admission::Admission(const Bounds& bounds, std::optional<Tokens> tokens)
    : bounds(bounds),
      tokens(std::move(tokens)),
      lane_key(bounds.lanes == 0 ? "" : RandomId()),
      calls({"another call (--max-calls)", bounds.calls, kNoWait, 4 * kGrace}),
      streams({"another stream (--max-streams)", bounds.streams, kNoWait, bounds.client_timeout}),
      updates({"another update (--max-calls)", bounds.calls, kNoWait, 4 * kGrace}),
      uploads(
          {"another update (--max-uploads)", bounds.uploads, bounds.client_timeout, 2 * kGrace}),
      local_arrivals(
          {"another request to arrive", Bounds::kLocalArrivals, engine::kMaxQueueTime, kGrace}),
      // A request that has arrived takes up memory already, so waiting would save none.
      request_bytes({"a request (--max-inflight-bytes)", bounds.request_bytes(), kNoWait, kGrace}),
      // Two of the largest replies must fit, since the oldest holder is never evicted.
      reply_bytes({"a reply (--max-inflight-bytes)",
                   std::max(bounds.inflight_bytes, 2 * kMaxMessageBytes), engine::kMaxQueueTime,
                   kGrace, kGraceBytesPerMs}) {}

absl::Status Admission::CheckServing() const {
  if (!is_draining) return absl::OkStatus();
  return MakeError(ErrorReason::kDraining, "the daemon is shutting down");
}

}  // namespace lutd::rpc
