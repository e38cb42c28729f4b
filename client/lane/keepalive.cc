#include "client/lane/keepalive.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <system_error>

#include "common/macros.h"
#include "common/random_id.h"

namespace lutd::lane::client {
namespace {

// Returns false and sets errno if it fails.
bool ConnectAsLane(const FileDescriptor& fd, const std::string& path) {
  const auto attach = [&](auto* function, const std::string& name) {
    sockaddr_un address{AF_UNIX, {}};
    const size_t size = name.copy(address.sun_path, sizeof address.sun_path);
    return function(fd.get(), reinterpret_cast<const sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + size) == 0;
  };
  return attach(bind, std::string(kNamePrefix) + RandomId()) && attach(connect, path);
}

FileDescriptor NewSocket() {
  return FileDescriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

}  // namespace

absl::StatusOr<FileDescriptor> Dial(const std::string& path) {
  if (FileDescriptor fd = NewSocket(); ConnectAsLane(fd, path)) return fd;
  return absl::UnavailableError("cannot open a lane: " + std::generic_category().message(errno));
}

absl::Status Keepalive::Check(Link::Clock::time_point waiting_since) {
  if (interruption != nullptr) LUTD_RETURN_IF_ERROR(interruption());
  if (stop.stop_requested()) return absl::CancelledError("the call has failed");
  const MutexLock lock(mutex_);
  const Link::Clock::time_point now = Link::Clock::now();
  if (due_ == Link::kNever && now >= std::max(waiting_since, answered_at_) + times_.quiet) {
    due_ = now + times_.answer;
  }
  if (due_ != Link::kNever && IsAnswered()) {
    ping_.reset();
    due_ = Link::kNever;
    answered_at_ = now;
  }
  is_overdue_ = now >= due_;
  if (!is_overdue_) return absl::OkStatus();
  return absl::UnavailableError("the daemon has not answered a ping, and may be frozen");
}

bool Keepalive::IsAnswered() {
  if (!ping_) {
    FileDescriptor fd = NewSocket();
    // EAGAIN says that the daemon has left a full queue of connections waiting. Other failures,
    // such as a socket's file that was removed, say nothing against it.
    if (!ConnectAsLane(fd, path_)) return errno != EAGAIN;
    ping_.emplace(std::move(fd), End::kClient).Shutdown(SHUT_WR);
  }
  return ping_->is_hung_up();
}

}  // namespace lutd::lane::client
