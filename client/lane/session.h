// One client's lanes and buffers, for as long as one daemon runs.
#pragma once

#include <sys/socket.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/lane/closed_in_child.h"
#include "client/lane/keepalive.h"
#include "client/lane/locks.h"
#include "client/lane/mappings.h"
#include "client/transport.h"
#include "common/mutex.h"
#include "lutd/buffer.h"
#include "proto/lane/link.h"
#include "proto/lane/offer.h"

namespace lutd::lane::client {

using lutd::client::PendingRequest;
using lutd::client::Request;

struct Lane {
  Lane(FileDescriptor socket, const std::shared_ptr<Keepalive>& keepalive)
      : link(std::move(socket), End::kClient, std::bind_front(&Keepalive::Check, keepalive)) {}
  // Closing the socket would not end the lane while a child process has it open.
  ~Lane() { link.Shutdown(SHUT_RDWR); }

  Mapping segment;  // The message area comes first, and then the tensors that are copied.
  uint64_t segment_bytes = 0;
  Link link;
  ClosedInChild closed_in_child{link.socket()};
  Message request = Lookups{};  // This and `reply` are kept so that their memory is reused.
  Message reply;
};

// Returns OK if the reply is of the expected kind, and otherwise the daemon's error.
template <class Expected>
absl::Status StatusOf(const Message& reply) {
  if (std::holds_alternative<Expected>(reply)) return absl::OkStatus();
  const auto* const failure = std::get_if<Failure>(&reply);
  if (failure == nullptr || failure->code == 0) return absl::InternalError("an unexpected reply");
  return ErrorOf(*failure);
}

// Thread-safe. The child of a fork must neither use nor destroy one that it inherits.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // A medium segment holds two of a pipeline's pieces, each with its inputs and its results.
  static constexpr uint64_t kMediumSegmentBytes = 2 * kMiB + kSmallSegmentBytes;
  static constexpr uint64_t kMaxPieceBytes = (kMediumSegmentBytes - sizeof(MessageArea)) / 2;
  // A large one holds the inputs and the results of any other request.
  static constexpr uint64_t kLargeSegmentBytes = 2 * lutd::client::kPieceBytes + kSmallSegmentBytes;

  // `path` is that of a `unix:` address, which also leads into another container. If it is empty,
  // the offer's socket is used. Gives UNIMPLEMENTED if no lane leads from here to that daemon.
  static absl::StatusOr<std::shared_ptr<Session>> Open(std::string path, Offer offer,
                                                       Link::Deadline deadline);

  uint64_t serial() const { return serial_; }
  const std::string& catalog_id() const { return welcome_.catalog_id; }
  bool is_closed() const { return is_closed_; }  // Whether the daemon has hung up.
  void CloseIfHungUp();  // Asks the control lane whether the daemon has hung up.
  bool is_frozen() const { return keepalive_->is_overdue(); }
  Keepalive& keepalive() const { return *keepalive_; }
  const std::string& gpu_uuid() const { return welcome_.gpu_uuid; }

  absl::StatusOr<Mapping> Allocate(uint64_t size_bytes, Location location, Link::Deadline deadline);

  // Lends a lane whose segment has at least that size, which a large one must have. Unless the
  // request cannot go by gRPC and so `needs` one, this fails if too many are lent, or if the daemon
  // has recently refused one.
  absl::StatusOr<std::unique_ptr<Lane>> Borrow(uint64_t segment_bytes, bool needs,
                                               Link::Deadline deadline);
  void GiveBack(std::unique_ptr<Lane> lane);  // Pass null for a lane that broke.
  uint32_t borrowed();

 private:
  Session(std::string path, Offer offer);

  // Connects, and checks that the other end is the daemon that made the offer.
  absl::StatusOr<std::unique_ptr<Lane>> Reach(Link::Deadline deadline);
  // Sends the key on a lane from Reach, and maps the segment that it gets.
  absl::Status Join(Lane& lane, uint64_t segment_bytes, Link::Deadline deadline);
  absl::StatusOr<std::unique_ptr<Lane>> Connect(uint64_t segment_bytes, Link::Deadline deadline);
  absl::Status SendOnControlLane(const Message& message);

  const std::string path_;
  const Offer offer_;
  const std::string name_;
  const uint64_t serial_;
  const std::shared_ptr<Keepalive> keepalive_ = std::make_shared<Keepalive>(path_);
  Welcome welcome_;
  std::atomic<bool> is_closed_ = false;

  // Keeps the session open, and carries the messages that allocate and release buffers.
  std::unique_ptr<Lane> control_lane_;
  Mutex send_mutex_;           // Held while sending on the control lane.
  TimedMutex allocate_mutex_;  // Held while receiving on the control lane.
  uint64_t last_buffer_ ABSL_GUARDED_BY(allocate_mutex_) = kOwnSegment;
  uint64_t answered_buffer_ ABSL_GUARDED_BY(allocate_mutex_) = kOwnSegment;

  Mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_ ABSL_GUARDED_BY(mutex_);
  uint32_t borrowed_ ABSL_GUARDED_BY(mutex_) = 0;
  Link::Deadline ask_again_at_ ABSL_GUARDED_BY(mutex_) = {};
};

// Sends the request on a lane, or returns null if gRPC should take it.
std::unique_ptr<PendingRequest> StartRequest(std::shared_ptr<Session> session,
                                             const Request& request, Link::Deadline deadline);

}  // namespace lutd::lane::client
