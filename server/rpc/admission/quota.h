// Something that calls share, such as a number of places or of bytes.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/caller.h"

namespace lutd::rpc {

// A call, as a room sees it.
class Guest {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  virtual ~Guest() = default;

  // From any thread, under a room's lock. The guest is to give up its seats soon afterwards.
  virtual void Evict(const absl::Status& why) = 0;

  // Since when it has been waiting for its client.
  std::atomic<Clock::time_point> waiting_since = kNever;
};

// A guest that holds a seat while it waits for its client loses it to one that needs it. The oldest
// never does, so that some work gets done however slow all are. Of those that wait for a seat the
// newest goes first, since the others may all be one stalled client's. Thread-safe.
class Room {
 public:
  struct Rules {
    std::string what;  // "no room for ..."
    uint64_t capacity;
    std::chrono::milliseconds patience;        // How long a guest waits for a seat.
    std::chrono::milliseconds grace;           // How long one may wait for its client, and be safe.
    uint64_t grace_units_per_ms = UINT64_MAX;  // A large seat gets more.
  };

  class Seat;

  explicit Room(Rules rules) : rules_(std::move(rules)) {}

  // Fails with UNAVAILABLE if there is no room in time. More than the capacity counts as all of it.
  absl::StatusOr<std::unique_ptr<Seat>> Enter(Guest& guest, uint64_t amount,
                                              const engine::Caller& caller);

  uint64_t used() const;
  uint64_t waiting() const;

 private:
  struct Claim {
    Guest* guest;
    uint64_t amount;
    bool is_seated = false;
    bool is_evicted = false;
    std::condition_variable seated = {};
  };
  using Claims = std::list<Claim>;

  void SeatTheNewest();
  bool MakeRoomFor(uint64_t amount);  // Returns whether evictions under way will be enough.
  void Leave(Claims::iterator claim);

  const Rules rules_;
  mutable std::mutex mutex_;  // Guards what follows.
  Claims seated_;             // Both oldest first.
  Claims waiting_;
  uint64_t used_ = 0;
};

// Must outlive neither its room nor its guest.
class Room::Seat {
 public:
  Seat(Room& room, Claims::iterator claim) : room_(room), claim_(claim) {}
  Seat(const Seat&) = delete;
  ~Seat() { room_.Leave(claim_); }

 private:
  Room& room_;
  Claims::iterator claim_;
};

}  // namespace lutd::rpc
