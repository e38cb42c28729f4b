#include "server/rpc/admission/call_state.h"

#include <grpc/grpc.h>
#include <grpcpp/server_context.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::rpc {
namespace {

// The lowest rate at which a client may send or read in the long run.
constexpr uint64_t kMinBytesPerMs = 256;

// A wait is credited with the bytes of all calls on its connection. So that those cannot keep a
// stalled call alive, credit ends after the time that the largest message may take.
constexpr std::chrono::milliseconds kMaxCreditTime{kMaxMessageBytes / kMinBytesPerMs};

// A generous estimate of a message's size together with its headers and frames.
constexpr uint64_t WireBytes(uint64_t size_bytes) { return size_bytes + size_bytes / 64 + kKiB; }

// An evicted call ends within this time, unless its connection takes no more data.
constexpr std::chrono::milliseconds kTimeToEnd{100};

// Converts gRPC's name for a peer to the one that the listener gives its connection.
std::string PeerName(const std::string& grpc_peer) {
  if (grpc_peer.starts_with("ipv4:")) return grpc_peer.substr(5);
  if (!grpc_peer.starts_with("ipv6:")) return {};
  std::string name =
      absl::StrReplaceAll(grpc_peer.substr(5), {{"[", ""}, {"]", ""}, {"%5B", ""}, {"%5D", ""}});
  if (const size_t zone = name.find('%'); zone != std::string::npos) {
    name.erase(zone, name.rfind(':') - zone);
  }
  return name;
}

}  // namespace

CallState::CallState(Admission& admission, grpc::ServerContextBase& context,
                     std::function<bool()> is_cancelled)
    : admission_(admission),
      context_(context),
      is_cancelled_(std::move(is_cancelled)),
      peer_(PeerName(context.peer())),
      caller_{[this] { return !Check().ok(); }},
      time_left_(admission.bounds.client_timeout) {
  const MutexLock lock(admission_.mutex_);
  admission_.open_calls_.insert(this);
}

CallState::~CallState() {
  transfer_lease_.reset();
  call_lease_.reset();
  const MutexLock lock(admission_.mutex_);
  admission_.open_calls_.erase(this);
  Admission::EndedCalls& ended = admission_.ended_calls_[peer_];
  ended.read_bytes += TakeReadBytes();
  ended.has_trusted |= is_trusted_;
}

absl::Status CallState::Admit(CallKind kind, Role role) {
  if (role != Role::kNone) LUTD_RETURN_IF_ERROR(Authorize(role));
  if (IsHealth(kind)) {
    // A stranger's bytes are counted closely, so a prober's long headers must not add up.
    for (const auto& [name, value] : context_.client_metadata()) {
      read_bytes_ += WireBytes(name.size() + value.size());
    }
  } else {
    LUTD_RETURN_IF_ERROR(admission_.CheckServing());
  }
  kind_ = kind;
  switch (kind) {
    case CallKind::kTableRead:
      LUTD_RETURN_IF_ERROR(Acquire(admission_.table_reads, transfer_lease_));
      [[fallthrough]];
    case CallKind::kSingle:
      return Acquire(admission_.calls, call_lease_);
    case CallKind::kUpload:
      LUTD_RETURN_IF_ERROR(Acquire(admission_.updates, call_lease_));
      return Acquire(admission_.uploads, transfer_lease_);
    case CallKind::kStream:
      LUTD_RETURN_IF_ERROR(CheckCallsOfPeer("the number of streams on one connection",
                                            Bounds::kStreamsPerConnection));
      return Acquire(admission_.streams, call_lease_);
    case CallKind::kHealthCheck:
      return Acquire(admission_.health_checks, call_lease_);
    case CallKind::kHealthWatch:
      break;
  }
  LUTD_RETURN_IF_ERROR(CheckCallsOfPeer("the number of watches of health on one connection",
                                        Bounds::kHealthWatchesPerConnection));
  return Acquire(admission_.health_watches, call_lease_);
}

absl::Status CallState::Authorize(Role role) {
  const auto& headers = context_.client_metadata();
  if (const auto header = headers.find("authorization"); header != headers.end()) {
    authorization_ = {header->second.data(), header->second.size()};
  }
  // Set before the check, so that new tokens are seen either by the check or by EvictIfRevoked.
  needed_role_ = role;
  LUTD_RETURN_IF_ERROR(admission_.authenticator.Check(authorization_, role));
  is_trusted_ = true;
  return absl::OkStatus();
}

absl::Status CallState::CheckCallsOfPeer(const char* what, uint32_t limit) {
  if (peer_.empty()) return absl::OkStatus();
  const MutexLock lock(admission_.mutex_);
  const auto is_alike = [&](const CallState* call) {
    return call->kind_ == kind_ && call->peer_ == peer_;
  };
  return CheckLimit(what, std::ranges::count_if(admission_.open_calls_, is_alike), limit);
}

absl::Status CallState::Acquire(Quota& quota, std::unique_ptr<Quota::Lease>& lease) {
  LUTD_ASSIGN_OR_RETURN(lease, quota.Acquire(*this, 1, caller_));
  return absl::OkStatus();
}

void CallState::StartWait(Wait wait, bool is_idle) {
  const auto now = Clock::now();
  waiting_since = wait_start_ = now;
  due_ = is_idle ? kNever : now + time_left_;
  wait_ = wait;
}

void CallState::EndWait(uint64_t moved_bytes) {
  if (wait_.exchange(Wait::kNone) == Wait::kToRead) read_bytes_ += WireBytes(moved_bytes);
  waiting_since = kNever;
  const Clock::time_point due = due_.exchange(kNever);
  if (due == kNever) return;
  const std::chrono::milliseconds earned(moved_bytes / kMinBytesPerMs);
  time_left_ =
      std::min<Clock::duration>(due - Clock::now() + earned, admission_.bounds.client_timeout);
}

void CallState::Credit(uint64_t moved_bytes) {
  const auto now = Clock::now();
  if (now > wait_start() + kMaxCreditTime) return;
  const auto postpone = [&](std::atomic<Clock::time_point>& time, Clock::time_point latest) {
    Clock::time_point old = time;
    const std::chrono::milliseconds earned(moved_bytes / kMinBytesPerMs);
    if (old != kNever) time.compare_exchange_strong(old, std::min(old + earned, latest));
  };
  postpone(waiting_since, now);
  postpone(due_, now + admission_.bounds.client_timeout);
}

absl::Status CallState::Check() const {
  if (is_evicted()) return eviction_;
  if (std::chrono::system_clock::now() >= context_.deadline()) {
    return absl::DeadlineExceededError("the call's deadline has passed");
  }
  return is_cancelled_() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
}

void CallState::Evict(const absl::Status& why) {
  std::call_once(first_eviction_, [&] {
    eviction_ = why;
    evicted_at_ = Clock::now();
    // TryCancel would tell the client only CANCELLED, which it does not retry.
    grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(why.code()),
                                 std::string(why.message()).c_str(), nullptr);
  });
}

void CallState::EvictIfOverdue() {
  if (Clock::now() <= due_.load()) return;
  Evict(MakeError(ErrorReason::kClientTooSlow, "the client was too slow (--client-timeout)"));
}

void CallState::EvictIfRevoked() {
  const Role role = needed_role_;
  if (role == Role::kNone) return;
  const absl::Status status = admission_.authenticator.Check(authorization_, role);
  if (!status.ok()) Evict(status);
}

bool CallState::is_stuck() const { return evicted_at_.load() < Clock::now() - kTimeToEnd; }

}  // namespace lutd::rpc
