// What all calls share: who may come in, how much they may hold, and for how long.
#pragma once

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
#include "lutd/detail/sizes.h"
#include "server/rpc/room.h"
#include "server/rpc/tokens.h"

namespace lutd {

class Visit;

// docs/operations.md adds these up to a bound on memory.
struct Bounds {
  // A call learns the size of its request only once that has arrived. So few may arrive at once.
  static constexpr uint32_t kArrivals = 8;
  // What gRPC may buffer. Beyond it, gRPC itself cancels calls.
  static constexpr uint64_t kTransportBytes = kGiB;
  // What a client may send on a call that is not being read.
  static constexpr uint64_t kUnreadBytes = 512 * kKiB;
  static constexpr uint32_t kCallsPerConnection = 128;
  // Smaller messages need no room, and so never wait for it.
  static constexpr uint64_t kSmallBytes = 64 * kKiB;

  uint32_t connections = 1024;
  uint32_t calls = 256;  // Other than streams.
  uint32_t streams = 256;
  uint32_t uploads = 8;
  uint64_t inflight_bytes = 256 * kMiB;
  std::chrono::milliseconds client_timeout = std::chrono::seconds(30);
};

// Thread-safe.
class Gate {
 public:
  using Warn = std::function<void(const std::string& line)>;

  // Without tokens, anyone may do anything.
  Gate(const Bounds& bounds, std::optional<Tokens> tokens, Warn warn);

  // Cuts off the calls whose clients are overdue. Returns the peers of those that were cut off a
  // while ago, and have not ended.
  std::set<std::string> Patrol();

  // Drops the line if there was one for the same code lately.
  void WarnRarely(absl::StatusCode code, const std::function<std::string()>& line);

  absl::Status CheckServing() const {
    return is_draining ? absl::UnavailableError("the daemon is shutting down") : absl::OkStatus();
  }

  const Bounds bounds;
  const std::optional<Tokens> tokens;
  std::atomic<bool> is_draining = false;

  // A call enters them in this order, so none can wait for another that waits for it.
  Room calls;
  Room streams;
  Room uploads;
  Room arrivals;
  Room request_bytes;
  Room reply_bytes;

 private:
  friend class Visit;

  const Warn warn_;
  std::mutex mutex_;  // Guards what follows.
  std::set<Visit*> visits_;
  std::map<absl::StatusCode, Guest::Clock::time_point> quiet_until_;
};

}  // namespace lutd
