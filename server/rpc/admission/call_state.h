// One call's stay in the daemon: its admission, and the time that its client may take.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "server/engine/caller.h"
#include "server/rpc/admission/gate.h"
#include "server/rpc/admission/room.h"
#include "server/rpc/call.h"

namespace grpc {
class ServerContextBase;
}

namespace lutd::rpc {

// For the call's own thread, unless it says otherwise.
class Visit final : public Guest {
 public:
  Visit(Gate& gate, grpc::ServerContextBase& context, std::function<bool()> is_cancelled);
  ~Visit() override;

  // Comes before anything is read.
  absl::Status Admit(Method::Kind kind, Role role);

  enum class Wait : uint8_t { kNone, kToRead, kToWrite };

  // These go round each wait for the client. Waiting uses up its time, and moving bytes earns some
  // back, so a trickle does not keep a call alive. An idle stream has all the time it likes.
  void StartWait(Wait wait, bool is_idle = false);
  void EndWait(uint64_t moved_bytes);
  // The call has failed, and its client may have sent more than was read.
  void DropUnread() { read_bytes_ += Bounds::kUnreadBytes; }
  void RestoreTime() { time_left_ = gate_.bounds.client_timeout; }

  // Why the call cannot go on; OK if it can.
  absl::Status Check() const;
  const engine::Caller& caller() const { return caller_; }

  // Any thread may call the rest. This one ends the call, and tells the client why.
  void Evict(const absl::Status& why) override;
  // Its connection has moved that much during a wait, so the client is slow and not stalled.
  void Credit(uint64_t moved_bytes);
  // Returns whether the call was cut off a while ago.
  bool CutOffIfOverdue();
  const std::string& peer() const { return peer_; }  // As PeerName gives it.
  Wait wait() const { return wait_; }
  Clock::time_point wait_start() const { return wait_start_; }
  bool is_evicted() const { return evicted_at_.load() != kNever; }
  // No less than the connection has carried for this call's requests, since this was last asked.
  uint64_t TakeReadBytes() { return read_bytes_.exchange(0); }

 private:
  absl::Status CheckStreamsOfPeer();

  Gate& gate_;
  grpc::ServerContextBase& context_;
  const std::function<bool()> is_cancelled_;
  const std::string peer_;  // gRPC forgets it once the call is cancelled.
  const engine::Caller caller_;
  Clock::duration time_left_;
  std::atomic<Clock::time_point> due_ = kNever;
  std::atomic<Wait> wait_ = Wait::kNone;
  std::atomic<Clock::time_point> wait_start_;
  std::atomic<uint64_t> read_bytes_ = 0;
  std::atomic<bool> is_stream_ = false;
  std::once_flag first_eviction_;
  absl::Status eviction_;  // Written once, before `evicted_at_`.
  std::atomic<Clock::time_point> evicted_at_ = kNever;
  std::unique_ptr<Room::Seat> seat_;
  std::unique_ptr<Room::Seat> upload_seat_;
};

}  // namespace lutd::rpc
