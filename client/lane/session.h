// One client's lanes and buffers, for as long as one daemon runs.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/exchange.h"
#include "client/lane/mappings.h"
#include "lutd/buffer.h"
#include "proto/lane/link.h"

namespace lutd::lane {

struct Lane {
  explicit Lane(FileDescriptor socket) : link(std::move(socket), End::kClient) {}

  Mapping segment;
  uint64_t segment_bytes = 0;  // The slot, and then room for what is copied.
  Link link;
  Message request = Lookups{};  // Kept for their memory.
  Message reply;
};

// The daemon's error, or OK if the reply is of the kind that is expected.
template <class Expected>
absl::Status StatusOf(const Message& reply) {
  if (std::holds_alternative<Expected>(reply)) return absl::OkStatus();
  const auto* const failure = std::get_if<Failure>(&reply);
  if (failure == nullptr || failure->code == 0) return absl::InternalError("an unexpected reply");
  return ErrorOf(*failure);
}

// Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  static constexpr uint64_t kSmallSegmentBytes = 256 * kKiB;
  // Enough for a piece's inputs and its results.
  static constexpr uint64_t kLargeSegmentBytes = 2 * kPieceBytes + kSmallSegmentBytes;

  static absl::StatusOr<std::shared_ptr<Session>> Open(std::string path, std::string key,
                                                       Link::Deadline deadline);
  ~Session();

  uint64_t serial() const { return serial_; }
  const std::string& catalog_id() const { return welcome_.catalog_id; }
  // Whether a lane has shown that the daemon has gone, or this process is a fork's child.
  bool is_over() const;
  void CheckOnDaemon();

  absl::StatusOr<Mapping> Allocate(uint64_t size_bytes, Location location, Link::Deadline deadline);

  // A lane for one request, whose segment has at least that size. Unless the request `needs` one,
  // a client has only so many, and lets some time pass after the daemon has refused one.
  absl::StatusOr<std::unique_ptr<Lane>> Borrow(uint64_t segment_bytes, bool needs,
                                               Link::Deadline deadline);
  void GiveBack(std::unique_ptr<Lane> lane);  // Null for one that broke.

 private:
  Session(std::string path, std::string key);

  absl::StatusOr<std::unique_ptr<Lane>> Connect(uint64_t segment_bytes, Link::Deadline deadline);
  absl::Status SendOnAnchor(const Message& message);

  const std::string path_;
  const std::string key_;
  const std::string name_;
  const uint64_t serial_;
  const uint64_t forks_;
  Welcome welcome_;
  std::atomic<bool> is_over_ = false;

  // Keeps the session open, and carries what is said about buffers, in order.
  std::unique_ptr<Lane> anchor_;
  std::mutex send_mutex_;
  std::timed_mutex allocate_mutex_;  // Guards the anchor's replies, and the next two.
  uint64_t last_buffer_ = kOwnSegment;
  uint64_t answered_buffer_ = kOwnSegment;

  std::mutex mutex_;  // Guards what follows.
  std::vector<std::unique_ptr<Lane>> idle_;
  uint32_t borrowed_ = 0;
  Link::Deadline ask_again_at_ = {};
};

// Null if gRPC should take the request. The exchange's failure is from the daemon, unless the lane
// broke or the time is up.
std::unique_ptr<Exchange> StartExchange(std::shared_ptr<Session> session, const Request& request,
                                        Link::Deadline deadline);

}  // namespace lutd::lane
