// One call's state in admission control: its quotas, and the time that its client may still take.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/engine/caller.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/admission/quota.h"

namespace grpc {
class ServerContextBase;
}

namespace lutd::rpc {

// For the call's own thread, except where a comment says otherwise.
class CallState final : public Quota::Holder {
 public:
  CallState(Admission& admission, grpc::ServerContextBase& context,
            std::function<bool()> is_cancelled);
  ~CallState() override;

  // Checks the token, and acquires the quotas for this kind of call. Comes before anything is read.
  absl::Status Admit(CallKind kind, Role role);

  enum class Wait : uint8_t { kNone, kToRead, kToWrite };

  // These enclose each wait for the client. Waiting uses up the client's time, and moving bytes
  // earns some back, so a trickle does not keep a call alive. An idle wait has no time limit.
  void StartWait(Wait wait, bool is_idle = false);
  void EndWait(uint64_t moved_bytes);
  // For a failed call. Counts as read all that its client may have sent ahead, which gRPC drops.
  // A stranger gets no such credit, or its refused calls could hide a large request.
  void DropUnread() { read_bytes_ += is_trusted() ? Bounds::kUnreadBytes : 0; }
  // Gives the client the whole of --client-timeout again.
  void RestoreTime() { time_left_ = admission_.bounds.client_timeout; }

  // Why the call cannot go on; OK if it can.
  absl::Status Check() const;
  const engine::Caller& caller() const { return caller_; }
  // That header's value, or empty if there is none. Set by Admit.
  std::string_view authorization() const { return authorization_; }

  // Any thread may call the functions below.

  // Cancels the call, and tells the client why.
  void Evict(const absl::Status& why) override;
  // Extends the current wait, during which the connection has moved that many bytes.
  void Credit(uint64_t moved_bytes);
  // Evicts the call if its client's time is up.
  void EvictIfOverdue();
  // Evicts the call if its token no longer has the role that it needs.
  void EvictIfRevoked();
  // Whether its client has shown that it may look up. A call of health never shows that.
  bool is_trusted() const { return is_trusted_; }
  bool is_evicted() const { return evicted_at_.load() != kNever; }
  // Whether the call was evicted a while ago, and should have ended by now.
  bool is_stuck() const;
  // HOST:PORT, without brackets or a zone. Empty for a client on a Unix socket.
  const std::string& peer() const { return peer_; }
  Wait wait() const { return wait_; }
  Clock::time_point wait_start() const { return wait_start_; }
  // An upper bound on the bytes that this call has taken off its connection since the last time.
  uint64_t TakeReadBytes() { return read_bytes_.exchange(0); }

 private:
  absl::Status Authorize(Role role);
  // Counts the calls of this one's kind on its connection, if that is over TCP.
  absl::Status CheckCallsOfPeer(const char* what, uint32_t limit);
  absl::Status Acquire(Quota& quota, std::unique_ptr<Quota::Lease>& lease);

  Admission& admission_;
  grpc::ServerContextBase& context_;
  const std::function<bool()> is_cancelled_;
  const std::string peer_;  // A copy, since gRPC forgets it once the call is cancelled.
  const engine::Caller caller_;
  Clock::duration time_left_;
  std::atomic<Clock::time_point> due_ = kNever;
  std::atomic<Wait> wait_ = Wait::kNone;
  std::atomic<Clock::time_point> wait_start_;
  std::atomic<uint64_t> read_bytes_ = 0;
  std::atomic<CallKind> kind_ = CallKind::kSingle;
  std::string_view authorization_;  // In the context. Written once, before `needed_role_`.
  std::atomic<Role> needed_role_ = Role::kNone;
  std::atomic<bool> is_trusted_ = false;
  std::once_flag first_eviction_;
  absl::Status eviction_;  // Written once, before `evicted_at_`.
  std::atomic<Clock::time_point> evicted_at_ = kNever;
  std::unique_ptr<Quota::Lease> call_lease_;
  std::unique_ptr<Quota::Lease>
      transfer_lease_;  // For an update that is being read, or the read of a table.
};

}  // namespace lutd::rpc
