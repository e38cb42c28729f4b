// One call's stay in the daemon: its admission, and the time that its client may take.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "server/engine/caller.h"
#include "server/rpc/call.h"
#include "server/rpc/gate.h"
#include "server/rpc/room.h"

namespace grpc {
class ServerContextBase;
}

namespace lutd {

// For the call's own thread, unless it says otherwise.
class Visit final : public Guest {
 public:
  Visit(Gate& gate, grpc::ServerContextBase& context);
  ~Visit() override;

  // Comes before anything is read.
  absl::Status Admit(Method::Kind kind, Role role);

  // These go round each wait for the client. Waiting uses up its time, and moving bytes earns some
  // back, so a trickle does not keep a call alive. An idle stream has all the time it likes.
  void StartWait(bool is_idle = false);
  void EndWait(uint64_t moved_bytes);
  void RestoreTime() { time_left_ = gate_.bounds.client_timeout; }

  // Why the call cannot go on; OK if it can.
  absl::Status Check() const;
  const Caller& caller() const { return caller_; }

  // Any thread may call the rest. This one ends the call, and tells the client why.
  void Evict(const absl::Status& why) override;
  // Returns whether the call was cut off a while ago.
  bool CutOffIfOverdue();
  const std::string& peer() const { return peer_; }

 private:
  Gate& gate_;
  grpc::ServerContextBase& context_;
  const std::string peer_;  // gRPC forgets it once the call is cancelled.
  const Caller caller_;
  Clock::duration time_left_;
  std::atomic<Clock::time_point> due_ = kNever;
  std::once_flag first_eviction_;
  absl::Status eviction_;  // Written once, before `evicted_at_`.
  std::atomic<Clock::time_point> evicted_at_ = kNever;
  std::unique_ptr<Room::Seat> seat_;
  std::unique_ptr<Room::Seat> upload_seat_;
};

}  // namespace lutd
