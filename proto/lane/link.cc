// On the socket, a frame is a 32-bit length and then a message. An empty one only wakes its reader.
#include "proto/lane/link.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <thread>

#include "common/checks.h"
#include "common/macros.h"
#include "common/relax_cpu.h"

namespace lutd::lane {
namespace {

constexpr size_t kHeaderBytes = sizeof(uint32_t);

// Some tens of microseconds. After that, a waiting thread lets others run between its looks.
constexpr uint32_t kSpinningLooks = 512;

absl::Status Gone() { return absl::UnavailableError("the lane is closed"); }
absl::Status Nonsense() { return absl::UnavailableError("a message on the lane is malformed"); }

// What sendmsg and recvmsg take, with room for one descriptor.
struct Envelope {
  explicit Envelope(std::span<char> data) : bytes{data.data(), data.size()} {
    header.msg_iov = &bytes;
    header.msg_iovlen = 1;
  }
  cmsghdr& AddControl() {
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
    return *reinterpret_cast<cmsghdr*>(control.data());
  }

  iovec bytes;
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

}  // namespace

void Link::Use(Slot& slot, std::chrono::microseconds patience) {
  slot_ = &slot;
  patience_ = patience;
  prefers_slot_ = end_ == End::kClient;
}

absl::Status Link::Send(const Message& message, Deadline deadline, int fd) {
  outgoing_.resize(kHeaderBytes);
  Encode(message, outgoing_);
  const size_t size_bytes = outgoing_.size() - kHeaderBytes;
  if (prefers_slot_ && fd < 0 && size_bytes <= sizeof(Slot::Box::message)) {
    Slot::Box& box = own_box();
    std::memcpy(box.message.data(), &outgoing_[kHeaderBytes], size_bytes);
    box.size_bytes = size_bytes;
    // In sequence with the two in Sleep, so that one end at least sees the other's store.
    std::atomic_ref(box.sequence).store(++sent_);
    if (std::atomic_ref(other_box().is_asleep).load() == 0) return absl::OkStatus();
    outgoing_.resize(kHeaderBytes);
  }
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of a message on a lane", size_bytes, kMaxMessageBytes));
  return SendFrame(outgoing_, deadline, fd);
}

absl::Status Link::SendFrame(std::string& frame, Deadline deadline, int fd) const {
  const uint32_t size_bytes = frame.size() - kHeaderBytes;
  std::memcpy(frame.data(), &size_bytes, kHeaderBytes);
  for (std::span<char> rest = frame; !rest.empty();) {
    Envelope envelope(rest);
    if (fd >= 0 && rest.size() == frame.size()) {
      cmsghdr& control = envelope.AddControl();
      control.cmsg_len = CMSG_LEN(sizeof fd);
      control.cmsg_level = SOL_SOCKET;
      control.cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(&control), &fd, sizeof fd);
    }
    const ssize_t sent = sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return Gone();
    if (sent < 0 && !Await(POLLOUT, deadline).ok()) {
      Shutdown(SHUT_RDWR);  // Nothing can follow part of a frame.
      return Gone();
    }
    rest = rest.subspan(std::max<ssize_t>(sent, 0));
  }
  return absl::OkStatus();
}

absl::Status Link::Receive(Message& message, Deadline deadline) {
  for (uint32_t looks = 0; prefers_slot_ && looks < kSpinningLooks; ++looks) {
    if (HasMail()) return TakeMail(message);
    RelaxCpu();
  }
  for (const Deadline bedtime = std::min(Clock::now() + patience_, deadline);;) {
    if (HasMail()) return TakeMail(message);
    LUTD_ASSIGN_OR_RETURN(const bool has_frame, TakeFrame(message));
    if (has_frame) return absl::OkStatus();
    const absl::StatusOr<bool> has_read = ReadSocket();
    if (!has_read.ok()) return HasMail() ? TakeMail(message) : has_read.status();
    const Deadline now = Clock::now();
    if (*has_read && now < deadline) continue;
    if (now < bedtime) {
      std::this_thread::yield();
    } else {
      LUTD_RETURN_IF_ERROR(Sleep(deadline));
    }
  }
}

bool Link::HasMail() const {
  return slot_ != nullptr && std::atomic_ref(other_box().sequence).load() != received_;
}

absl::Status Link::TakeMail(Message& message) {
  Slot::Box& box = other_box();
  received_ = std::atomic_ref(box.sequence).load();
  prefers_slot_ = true;
  // The other end may go on writing, so each byte is read once.
  const uint32_t size_bytes = std::atomic_ref(box.size_bytes).load(std::memory_order_relaxed);
  decltype(box.message) copy;
  if (size_bytes > copy.size()) return Nonsense();
  std::memcpy(copy.data(), box.message.data(), size_bytes);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return Decode({copy.data(), size_bytes}, message) ? absl::OkStatus() : Nonsense();
}

absl::StatusOr<bool> Link::TakeFrame(Message& message) {
  for (uint32_t size_bytes = 0; incoming_.size() >= kHeaderBytes;) {
    std::memcpy(&size_bytes, incoming_.data(), kHeaderBytes);
    if (size_bytes > kMaxMessageBytes) return Nonsense();
    const Bytes rest = std::as_bytes(std::span(incoming_)).subspan(kHeaderBytes);
    if (rest.size() < size_bytes) break;
    if (size_bytes != 0 && !Decode(rest.first(size_bytes), message)) return Nonsense();
    incoming_.erase(0, kHeaderBytes + size_bytes);
    if (size_bytes == 0) continue;
    if (end_ == End::kDaemon) prefers_slot_ = false;
    return true;
  }
  return false;
}

absl::StatusOr<bool> Link::ReadSocket() {
  std::array<char, 4096> bytes;
  Envelope envelope(bytes);
  const cmsghdr* const control = end_ == End::kClient ? &envelope.AddControl() : nullptr;
  const ssize_t size_bytes = recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (size_bytes < 0 && errno == EAGAIN) return false;
  if (size_bytes <= 0) return Gone();
  if (control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control), sizeof fd);
    fd_.emplace(fd);
  }
  incoming_.append(bytes.data(), size_bytes);
  return true;
}

absl::Status Link::Sleep(Deadline deadline) {
  if (slot_ == nullptr) return Await(POLLIN, deadline);
  const std::atomic_ref is_asleep(own_box().is_asleep);
  is_asleep.store(1);
  const absl::Status status = HasMail() ? absl::OkStatus() : Await(POLLIN, deadline);
  is_asleep.store(0);
  return status;
}

// May return early.
absl::Status Link::Await(int16_t events, Deadline deadline) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  if (left.count() <= 0) return absl::DeadlineExceededError("no reply arrived in time");
  pollfd wait{socket_.get(), events, 0};
  poll(&wait, 1, static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX)));
  return absl::OkStatus();
}

absl::Status Link::AwaitRead(Deadline deadline) const {
  for (int unread = 0; ioctl(socket_.get(), TIOCOUTQ, &unread) == 0 && unread != 0;) {
    if (is_hung_up() || Clock::now() >= deadline) return Gone();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::OkStatus();
}

FileDescriptor Link::TakeFd() { return FileDescriptor(fd_ ? fd_->release() : -1); }

bool Link::is_hung_up() const {
  pollfd wait{socket_.get(), 0, 0};
  return poll(&wait, 1, 0) > 0;
}

void Link::Shutdown(int how) const { shutdown(socket_.get(), how); }

}  // namespace lutd::lane
