#include "client/lane/session.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/macros.h"
#include "common/random_id.h"

namespace lutd::lane::client {
namespace {

constexpr uint32_t kMaxLanes = 32;
constexpr std::array kSegmentSizes = {kSmallSegmentBytes, Session::kMediumSegmentBytes,
                                      Session::kLargeSegmentBytes};
constexpr std::chrono::seconds kTimeAfterRefusal{1};
constexpr std::chrono::seconds kTimeToSend{10};
// The daemon has just made the offer, so whatever is silent for this long is something else.
constexpr std::chrono::seconds kTimeToProve{5};

// A thread that waits for a GPU spins, as CUDA's own do. With the CPU back end it soon sleeps,
// since spinning would take a core from the daemon.
constexpr std::chrono::microseconds kSpinTimeWithGpu{5000};
constexpr std::chrono::microseconds kSpinTimeWithCpu{50};

std::atomic<uint64_t> last_serial = 0;

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Open(std::string path, Offer offer,
                                                       Link::Deadline deadline) {
  if (path.empty()) path = offer.socket;
  if (offer.answer.empty()) return absl::UnimplementedError("the daemon is of an older release");
  if (path.empty()) return absl::UnimplementedError("the daemon has none for this address");
  std::shared_ptr<Session> session(new Session(std::move(path), std::move(offer)));
  absl::StatusOr<std::unique_ptr<Lane>> lane =
      session->Reach(std::min(deadline, Link::Clock::now() + kTimeToProve));
  if (!lane.ok()) {
    if (Link::Clock::now() >= deadline) return lane.status();
    return absl::UnimplementedError(absl::StrCat("none is in reach: ", lane.status().message()));
  }
  LUTD_RETURN_IF_ERROR(session->Join(**lane, 0, deadline));
  session->control_lane_ = *std::move(lane);
  session->welcome_ = std::get<Welcome>(session->control_lane_->reply);
  return session;
}

Session::Session(std::string path, Offer offer)
    : path_(std::move(path)), offer_(std::move(offer)), name_(RandomId()), serial_(++last_serial) {}

void Session::CloseIfHungUp() {
  if (control_lane_->link.is_hung_up()) is_closed_ = true;
}

absl::StatusOr<std::unique_ptr<Lane>> Session::Reach(Link::Deadline deadline) {
  // This also keeps a daemon elsewhere from sending the client to any other socket of this machine.
  if (path_ == offer_.socket && !IsInThisNetwork(path_)) {
    return absl::UnavailableError("the daemon is on another machine, or in another container");
  }
  LUTD_ASSIGN_OR_RETURN(FileDescriptor socket, Dial(path_));
  // Once the daemon has gone, anyone may have taken its socket, and might never reply.
  if (control_lane_ && control_lane_->link.is_hung_up()) {
    return absl::UnavailableError("the lane is closed");
  }
  auto lane = std::make_unique<Lane>(std::move(socket), keepalive_);
  LUTD_RETURN_IF_ERROR(lane->link.Send(Challenge{offer_.question}, deadline));
  LUTD_RETURN_IF_ERROR(lane->link.Receive(lane->reply, deadline));
  const auto* const proof = std::get_if<Proof>(&lane->reply);
  if (proof == nullptr || proof->answer != offer_.answer) {
    return absl::UnavailableError("the lane does not lead to the daemon");
  }
  return lane;
}

absl::Status Session::Join(Lane& lane, uint64_t segment_bytes, Link::Deadline deadline) {
  LUTD_RETURN_IF_ERROR(lane.link.Send(Hello{kVersion, offer_.key, name_, segment_bytes}, deadline));
  LUTD_RETURN_IF_ERROR(lane.link.Receive(lane.reply, deadline));
  LUTD_RETURN_IF_ERROR(StatusOf<Welcome>(lane.reply));
  if (segment_bytes == 0) return absl::OkStatus();
  LUTD_ASSIGN_OR_RETURN(lane.segment, MapHostMemory(lane.link.TakeFd().get(), segment_bytes));
  madvise(lane.segment.get(), segment_bytes, MADV_DONTFORK);  // It holds this process's lookups.
  lane.segment_bytes = segment_bytes;
  lane.link.Use(*reinterpret_cast<MessageArea*>(lane.segment.get()),
                welcome_.gpu_uuid.empty() ? kSpinTimeWithCpu : kSpinTimeWithGpu);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Lane>> Session::Connect(uint64_t segment_bytes,
                                                       Link::Deadline deadline) {
  LUTD_ASSIGN_OR_RETURN(std::unique_ptr<Lane> lane, Reach(deadline));
  LUTD_RETURN_IF_ERROR(Join(*lane, segment_bytes, deadline));
  return lane;
}

absl::StatusOr<std::unique_ptr<Lane>> Session::Borrow(uint64_t segment_bytes, bool needs,
                                                      Link::Deadline deadline) {
  LUTD_RETURN_IF_ERROR(keepalive_->CheckIfOverdue());
  // A request never takes a larger lane than it needs, so that the daemon sees when those are idle.
  const bool may_be_ended = segment_bytes > kSmallSegmentBytes;
  segment_bytes = *std::ranges::lower_bound(kSegmentSizes, segment_bytes);
  MutexLock lock(mutex_);
  for (size_t i = idle_.size(); i-- > 0;) {
    if (idle_[i]->segment_bytes != segment_bytes) continue;
    std::unique_ptr<Lane> lane = std::move(idle_[i]);
    idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(i));
    if (may_be_ended && lane->link.is_hung_up()) continue;
    ++borrowed_;
    if (may_be_ended) lane->link.SetSegmentSpare(false);
    return lane;
  }
  if (!needs && (borrowed_ >= kMaxLanes || Link::Clock::now() < ask_again_at_)) {
    return absl::UnavailableError("no lane is free");
  }
  if (Link::Clock::now() >= deadline) return absl::DeadlineExceededError("no lane is open yet");
  ++borrowed_;
  lock.Unlock();

  absl::StatusOr<std::unique_ptr<Lane>> lane = Connect(segment_bytes, deadline);
  if (lane.ok()) return lane;
  GiveBack(nullptr);
  lock.Lock();
  if (!absl::IsDeadlineExceeded(lane.status()) && !is_frozen()) {
    ask_again_at_ = Link::Clock::now() + kTimeAfterRefusal;
  }
  return lane;
}

void Session::GiveBack(std::unique_ptr<Lane> lane) {
  if (!lane) CloseIfHungUp();
  if (lane && lane->segment_bytes > kSmallSegmentBytes) lane->link.SetSegmentSpare(true);
  const MutexLock lock(mutex_);
  --borrowed_;
  if (lane) idle_.push_back(std::move(lane));
}

uint32_t Session::borrowed() {
  const MutexLock lock(mutex_);
  return borrowed_;
}

absl::Status Session::SendOnControlLane(const Message& message) {
  if (is_closed()) return absl::UnavailableError("the lane is closed");
  const MutexLock lock(send_mutex_);
  return control_lane_->link.Send(message, Link::Clock::now() + kTimeToSend);
}

absl::StatusOr<Mapping> Session::Allocate(uint64_t size_bytes, Location location,
                                          Link::Deadline deadline) {
  const UniqueLock lock(allocate_mutex_, deadline);
  if (!lock) return absl::DeadlineExceededError("no reply arrived in time");
  LUTD_RETURN_IF_ERROR(keepalive_->CheckIfOverdue());
  const uint64_t buffer = ++last_buffer_;
  const bool is_on_device = location == Location::kDevice;
  const auto release = [session = weak_from_this(), buffer] {
    if (const auto open = session.lock()) open->SendOnControlLane(Release{buffer}).IgnoreError();
  };
  uint64_t whole_bytes = 0;
  const auto map = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(allocate_mutex_) -> absl::StatusOr<Mapping> {
    LUTD_RETURN_IF_ERROR(SendOnControlLane(lane::Allocate{buffer, size_bytes, is_on_device}));
    // Skips the replies to earlier calls that timed out.
    for (; answered_buffer_ < buffer; ++answered_buffer_) {
      LUTD_RETURN_IF_ERROR(control_lane_->link.Receive(control_lane_->reply, deadline));
    }
    LUTD_RETURN_IF_ERROR(StatusOf<Allocated>(control_lane_->reply));
    const FileDescriptor fd = control_lane_->link.TakeFd();
    whole_bytes = std::get<Allocated>(control_lane_->reply).size_bytes;
    return is_on_device ? MapDeviceMemory(fd.get(), whole_bytes, welcome_.gpu_uuid)
                        : MapHostMemory(fd.get(), whole_bytes);
  };
  absl::StatusOr<Mapping> mapping = map();
  if (mapping.ok()) {
    return Register(*std::move(mapping), whole_bytes,
                    {serial_, {buffer, 0}, is_on_device, size_bytes}, release);
  }
  release();
  CloseIfHungUp();
  return mapping;
}

}  // namespace lutd::lane::client
