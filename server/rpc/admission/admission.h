// What all calls share: who may come in, how much they may hold, and for how long.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "common/sizes.h"
#include "server/rpc/admission/room.h"
#include "server/rpc/admission/tokens.h"

namespace lutd::rpc {

class Visit;

// docs/operations.md adds these up to a bound on memory.
struct Bounds {
  // Of requests that have arrived, and again of those that are arriving.
  uint64_t request_bytes() const { return std::max(2 * inflight_bytes, 512 * kMiB); }

  // Nothing tells how much of a request has come over a Unix socket. So few may come at once.
  static constexpr uint32_t kLocalArrivals = 8;
  // What a client may send on a call that is not being read.
  static constexpr uint64_t kUnreadBytes = 512 * kKiB;
  static constexpr uint32_t kCallsPerConnection = 128;
  static constexpr uint32_t kStreamsPerConnection = 96;  // The others would wait for ever.
  // Smaller messages need no room, and so never wait for it.
  static constexpr uint64_t kSmallBytes = 64 * kKiB;

  uint32_t connections = 1024;
  uint32_t calls = 256;  // That read, other than streams; and as many updates.
  uint32_t streams = 256;
  uint32_t uploads = 8;
  uint32_t lanes = 512;
  uint64_t inflight_bytes = 256 * kMiB;
  std::chrono::milliseconds client_timeout = std::chrono::seconds(30);
};

// Thread-safe.
class Gate {
 public:
  using Warn = std::function<void(const std::string& line)>;

  // Without tokens, anyone may do anything.
  Gate(const Bounds& bounds, std::optional<Tokens> tokens, Warn warn);

  // Drops the line if there was one for the same code lately.
  void WarnRarely(absl::StatusCode code, const std::function<std::string()>& line);

  absl::Status CheckServing() const {
    return is_draining ? absl::UnavailableError("the daemon is shutting down") : absl::OkStatus();
  }

  const Bounds bounds;
  const std::optional<Tokens> tokens;
  const std::string lane_key;  // For those who may look up. Empty if there are no lanes.
  std::atomic<bool> is_draining = false;

  // A call enters them in this order, so none can wait for another that waits for it.
  Room calls;
  Room streams;
  Room updates;
  Room uploads;  // The updates that are being read.
  Room local_arrivals;
  Room request_bytes;
  Room reply_bytes;

 private:
  friend class Patrol;
  friend class Visit;

  const Warn warn_;
  std::mutex mutex_;  // Guards what follows.
  std::set<Visit*> visits_;
  std::map<std::string, uint64_t> read_bytes_;  // By peer, by calls that have ended lately.
  std::map<absl::StatusCode, Guest::Clock::time_point> quiet_until_;
};

}  // namespace lutd::rpc
