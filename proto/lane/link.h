// One end of a lane: carries messages through shared memory if it can, and else over the socket.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/file_descriptor.h"
#include "proto/lane/messages.h"

namespace lutd::lane {

// The start of a lane's segment. Each end writes only its own box, and trusts nothing in the other.
struct Slot {
  struct Box {
    // On a cache line that seldom changes, so that a sender has it at hand.
    alignas(128) uint32_t is_asleep;
    // A short message shares this line, and so arrives with the news of it.
    alignas(128) uint32_t sequence;
    uint32_t size_bytes;
    std::array<std::byte, 1912> message;
  };
  std::array<Box, 2> boxes;  // By `End`.
};
static_assert(sizeof(Slot) == 4096);

enum class End : uint8_t { kClient, kDaemon };

// A client sends one request at a time. The daemon replies the way that the request came.
//
// The errors are DEADLINE_EXCEEDED, after which Receive may be tried again, and UNAVAILABLE for a
// peer that has gone or talks nonsense. For one thread, unless a method says otherwise.
class Link {
 public:
  using Clock = std::chrono::steady_clock;
  using Deadline = Clock::time_point;
  static constexpr Deadline kNever = Deadline::max();

  // The socket does not block.
  Link(FileDescriptor socket, End end) : socket_(std::move(socket)), end_(end) {}

  // Waking a thread takes longer than a lookup, so Receive stays awake for `patience`. The slot
  // must outlive the link, and start as zeros.
  void Use(Slot& slot, std::chrono::microseconds patience);

  // One thread may send while another receives, if there is no slot. A message that is too large is
  // RESOURCE_EXHAUSTED, and does no harm.
  absl::Status Send(const Message& message, Deadline deadline, int fd = -1);
  absl::Status Receive(Message& message, Deadline deadline);
  // Waits until the other end has read all that went over the socket.
  absl::Status AwaitRead(Deadline deadline) const;
  // The last descriptor that came to the client.
  FileDescriptor TakeFd();

  // From any thread.
  bool is_hung_up() const;
  void Shutdown(int how) const;

 private:
  Slot::Box& own_box() const { return slot_->boxes[static_cast<size_t>(end_)]; }
  Slot::Box& other_box() const { return slot_->boxes[1 - static_cast<size_t>(end_)]; }

  absl::Status SendFrame(std::string& frame, Deadline deadline, int fd) const;
  bool HasMail() const;
  absl::Status TakeMail(Message& message);
  absl::StatusOr<bool> TakeFrame(Message& message);  // Returns false if none is whole yet.
  absl::StatusOr<bool> ReadSocket();                 // Returns false if nothing has come.
  absl::Status Sleep(Deadline deadline);
  absl::Status Await(int16_t events, Deadline deadline) const;

  const FileDescriptor socket_;
  const End end_;
  Slot* slot_ = nullptr;
  std::chrono::microseconds patience_{0};
  bool prefers_slot_ = false;
  uint32_t sent_ = 0;  // Through the slot.
  uint32_t received_ = 0;
  std::string outgoing_;
  std::string incoming_;  // From the socket.
  std::optional<FileDescriptor> fd_;
};

}  // namespace lutd::lane
