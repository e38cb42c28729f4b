// Admission control: which calls are served, how much they may hold, and for how long.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "common/errors.h"
#include "common/mutex.h"
#include "common/sizes.h"
#include "lutd/limits.h"
#include "server/rpc/admission/authenticator.h"
#include "server/rpc/admission/quota.h"
#include "server/rpc/admission/tokens.h"

namespace lutd::rpc {

class CallState;

// Decides which quotas and timeouts apply to a call.
enum class CallKind : uint8_t {
  kSingle,     // Has one request.
  kTableRead,  // Likewise, but may last long, and followers begin many at the same moment.
  kUpload,     // Has many requests, which the client must send without stalling.
  kStream,     // May be idle for as long as the client likes.
  // Like kSingle and kStream, but with quotas of their own. So health is answered under overload,
  // and callers without a token take nothing from those with one.
  kHealthCheck,
  kHealthWatch,
};

constexpr bool IsHealth(CallKind kind) {
  return kind == CallKind::kHealthCheck || kind == CallKind::kHealthWatch;
}
constexpr bool IsBrief(CallKind kind) {
  return kind == CallKind::kSingle || kind == CallKind::kTableRead ||
         kind == CallKind::kHealthCheck;
}

// docs/operations.md adds these up to a bound on memory.
struct Bounds {
  // Bounds the requests that have arrived and, separately, those that are still arriving.
  uint64_t request_bytes() const { return std::max(2 * inflight_bytes, 512 * kMiB); }

  // How many requests may arrive over Unix sockets at once. The system does not count their bytes.
  static constexpr uint32_t kLocalArrivals = 8;
  // What a client may send on a call that is not being read.
  static constexpr uint64_t kUnreadBytes = 512 * kKiB;
  static constexpr uint32_t kCallsPerConnection = 128;
  // Fewer, since a connection that was full of idle streams would block its other calls for ever.
  static constexpr uint32_t kStreamsPerConnection = 96;
  // A message of up to this size counts against no quota of bytes, and so never waits for one.
  static constexpr uint64_t kSmallBytes = 64 * kKiB;
  // The largest request to health or reflection, which holds only a name.
  static constexpr uint64_t kNameRequestBytes = 4 * kKiB;
  static constexpr uint32_t kHealthChecks = 128;
  static constexpr uint32_t kHealthWatchesPerConnection = 8;

  uint32_t connections = 1024;  // Also bounds the watches of health.
  uint32_t calls = 256;         // Bounds the calls with one request and, separately, the updates.
  uint32_t streams = 256;
  uint32_t uploads = 8;
  uint32_t lanes = 512;
  uint64_t inflight_bytes = 256 * kMiB;
  std::chrono::milliseconds client_timeout = std::chrono::seconds(30);
};

// The state that all calls share. Thread-safe.
class Admission {
 public:
  // Without tokens, anyone may do anything.
  Admission(const Bounds& bounds, std::optional<Tokens> tokens, std::string lane_socket)
      : bounds(bounds), lane_socket(std::move(lane_socket)), authenticator(std::move(tokens)) {}

  // Fails once the daemon drains.
  absl::Status CheckServing() const {
    if (!is_draining) return absl::OkStatus();
    return MakeError(ErrorReason::kDraining, "the daemon is shutting down");
  }

  // Ends the calls that the new tokens would not have admitted.
  void ReplaceTokens(Tokens tokens);

  const Bounds bounds;
  const std::string lane_socket;  // As in lane::Offer.
  Authenticator authenticator;
  std::atomic<bool> is_draining = false;

  Quota health_checks{{"another health check", Bounds::kHealthChecks, kNoWait, kNoWait}};
  Quota health_watches{{"another watch of health (--max-connections)", bounds.connections, kNoWait,
                        bounds.client_timeout}};

  // A call acquires the quotas in this order, so no two calls can wait for each other.
  Quota table_reads{{"another read of a table (half of --max-calls)", CeilDiv(bounds.calls, 2U),
                     kNoWait, 4 * kGrace}};
  Quota calls{{"another call (--max-calls)", bounds.calls, kNoWait, 4 * kGrace}};
  Quota streams{{"another stream (--max-streams)", bounds.streams, kNoWait, bounds.client_timeout}};
  Quota updates{{"another update (--max-calls)", bounds.calls, kNoWait, 4 * kGrace}};
  // Counts the updates that are being read.
  Quota uploads{
      {"another update (--max-uploads)", bounds.uploads, bounds.client_timeout, 2 * kGrace}};
  Quota local_arrivals{
      {"another request to arrive", Bounds::kLocalArrivals, engine::kMaxQueueTime, kGrace}};
  // A request that has arrived takes up memory already, so waiting would save none.
  Quota request_bytes{
      {"a request (--max-inflight-bytes)", bounds.request_bytes(), kNoWait, kGrace}};
  // Two of the largest replies must fit, since the oldest holder is never evicted.
  Quota reply_bytes{{"a reply (--max-inflight-bytes)",
                     std::max(bounds.inflight_bytes, 2 * kMaxMessageBytes), engine::kMaxQueueTime,
                     kGrace, kGraceBytesPerMs}};

 private:
  friend class CallState;
  friend class StallMonitor;

  static constexpr std::chrono::milliseconds kNoWait{0};
  static constexpr std::chrono::milliseconds kGrace{500};
  static constexpr uint64_t kGraceBytesPerMs = 32 * kKiB;

  struct EndedCalls {
    uint64_t read_bytes = 0;
    bool has_trusted = false;
  };

  Mutex mutex_;
  std::set<CallState*> open_calls_ ABSL_GUARDED_BY(mutex_);
  // By peer: the calls that have ended since the stall monitor's last check.
  std::map<std::string, EndedCalls> ended_calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::rpc
