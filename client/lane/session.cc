#include "client/lane/session.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <system_error>
#include <utility>

#include "common/macros.h"
#include "common/random_id.h"

namespace lutd::lane {
namespace {

constexpr uint32_t kMaxLanes = 32;
constexpr std::chrono::seconds kTimeAfterRefusal{1};
constexpr std::chrono::seconds kTimeToSend{10};

// A thread that waits for a GPU stays awake, as CUDA's own do. One that waits for the CPU would be
// in its way.
constexpr std::chrono::microseconds kPatienceWithGpu{5000};
constexpr std::chrono::microseconds kPatienceWithCpu{50};

// A child has its parent's lanes, and must leave them alone.
std::atomic<uint64_t>& Forks() {
  static std::atomic<uint64_t> forks = pthread_atfork(nullptr, nullptr, [] { ++Forks(); });
  return forks;
}

uint64_t NextSerial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

absl::StatusOr<FileDescriptor> Dial(const std::string& path) {
  FileDescriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto attach = [&](auto* function, const std::string& name) {
    sockaddr_un address{AF_UNIX, {}};
    const size_t size = name.copy(address.sun_path, sizeof address.sun_path);
    return function(fd.get(), reinterpret_cast<const sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + size) == 0;
  };
  if (attach(bind, std::string(kNamePrefix) + RandomId()) && attach(connect, path)) return fd;
  return absl::UnavailableError("cannot open a lane: " + std::generic_category().message(errno));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Open(std::string path, std::string key,
                                                       Link::Deadline deadline) {
  std::shared_ptr<Session> session(new Session(std::move(path), std::move(key)));
  LUTD_ASSIGN_OR_RETURN(session->anchor_, session->Connect(0, deadline));
  session->welcome_ = std::get<Welcome>(session->anchor_->reply);
  return session;
}

Session::Session(std::string path, std::string key)
    : path_(std::move(path)),
      key_(std::move(key)),
      name_(RandomId()),
      serial_(NextSerial()),
      forks_(Forks()) {}

// Closing would not be enough while a child has the sockets too.
Session::~Session() {
  if (forks_ != Forks() || !anchor_) return;
  anchor_->link.Shutdown(SHUT_RDWR);
  for (const std::unique_ptr<Lane>& lane : idle_) lane->link.Shutdown(SHUT_RDWR);
}

bool Session::is_over() const { return is_over_ || forks_ != Forks(); }

void Session::CheckOnDaemon() {
  if (anchor_->link.is_hung_up()) is_over_ = true;
}

absl::StatusOr<std::unique_ptr<Lane>> Session::Connect(uint64_t segment_bytes,
                                                       Link::Deadline deadline) {
  LUTD_ASSIGN_OR_RETURN(FileDescriptor socket, Dial(path_));
  auto lane = std::make_unique<Lane>(std::move(socket));
  // If the daemon has hung up, it may have said why.
  lane->link.Send(Hello{kVersion, key_, name_, segment_bytes}, deadline).IgnoreError();
  LUTD_RETURN_IF_ERROR(lane->link.Receive(lane->reply, deadline));
  LUTD_RETURN_IF_ERROR(StatusOf<Welcome>(lane->reply));
  if (segment_bytes == 0) return lane;
  LUTD_ASSIGN_OR_RETURN(lane->segment, MapHostMemory(lane->link.TakeFd().get(), segment_bytes));
  lane->segment_bytes = segment_bytes;
  lane->link.Use(*reinterpret_cast<Slot*>(lane->segment.get()),
                 welcome_.gpu_uuid.empty() ? kPatienceWithCpu : kPatienceWithGpu);
  return lane;
}

absl::StatusOr<std::unique_ptr<Lane>> Session::Borrow(uint64_t segment_bytes, bool needs,
                                                      Link::Deadline deadline) {
  std::unique_lock lock(mutex_);
  const auto fits = std::ranges::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& lane) {
    return lane->segment_bytes >= segment_bytes;
  });
  if (fits != idle_.rend()) {
    std::unique_ptr<Lane> lane = std::move(*fits);
    idle_.erase(std::next(fits).base());
    ++borrowed_;
    return lane;
  }
  if (!needs && (borrowed_ >= kMaxLanes || Link::Clock::now() < ask_again_at_)) {
    return absl::UnavailableError("no lane is free");
  }
  if (!idle_.empty()) idle_.pop_back();  // The larger one takes its place.
  ++borrowed_;
  lock.unlock();

  absl::StatusOr<std::unique_ptr<Lane>> lane = Connect(
      segment_bytes <= kSmallSegmentBytes ? kSmallSegmentBytes : kLargeSegmentBytes, deadline);
  if (lane.ok()) return lane;
  GiveBack(nullptr);
  lock.lock();
  if (!absl::IsDeadlineExceeded(lane.status())) {
    ask_again_at_ = Link::Clock::now() + kTimeAfterRefusal;
  }
  return lane;
}

void Session::GiveBack(std::unique_ptr<Lane> lane) {
  if (!lane) CheckOnDaemon();
  const std::lock_guard lock(mutex_);
  --borrowed_;
  if (lane) idle_.push_back(std::move(lane));
}

absl::Status Session::SendOnAnchor(const Message& message) {
  if (is_over()) return absl::UnavailableError("the lane is closed");
  const std::lock_guard lock(send_mutex_);
  return anchor_->link.Send(message, Link::Clock::now() + kTimeToSend);
}

absl::StatusOr<Mapping> Session::Allocate(uint64_t size_bytes, Location location,
                                          Link::Deadline deadline) {
  const std::unique_lock lock(allocate_mutex_, deadline);
  if (!lock) return absl::DeadlineExceededError("no reply arrived in time");
  const uint64_t buffer = ++last_buffer_;
  const bool is_on_device = location == Location::kDevice;
  const auto release = [session = weak_from_this(), buffer] {
    if (const auto open = session.lock()) open->SendOnAnchor(Release{buffer}).IgnoreError();
  };
  const auto map = [&]() -> absl::StatusOr<Mapping> {
    LUTD_RETURN_IF_ERROR(SendOnAnchor(lane::Allocate{buffer, size_bytes, is_on_device}));
    // Earlier calls may have given up on their replies.
    for (; answered_buffer_ < buffer; ++answered_buffer_) {
      LUTD_RETURN_IF_ERROR(anchor_->link.Receive(anchor_->reply, deadline));
    }
    LUTD_RETURN_IF_ERROR(StatusOf<Allocated>(anchor_->reply));
    const FileDescriptor fd = anchor_->link.TakeFd();
    const uint64_t whole_bytes = std::get<Allocated>(anchor_->reply).size_bytes;
    return is_on_device ? MapDeviceMemory(fd.get(), whole_bytes, welcome_.gpu_uuid)
                        : MapHostMemory(fd.get(), whole_bytes);
  };
  absl::StatusOr<Mapping> mapping = map();
  if (mapping.ok()) {
    return Register(*std::move(mapping), {serial_, {buffer, 0}, is_on_device, size_bytes}, release);
  }
  release();
  CheckOnDaemon();
  return mapping;
}

}  // namespace lutd::lane
