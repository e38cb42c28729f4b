#include "server/rpc/visit.h"

#include <grpc/grpc.h>
#include <grpcpp/server_context.h>

#include <algorithm>

#include "lutd/detail/macros.h"

namespace lutd {
namespace {

// The slowest that a client may be in the long run.
constexpr uint64_t kLeastBytesPerMs = 256;

// A call that is cut off ends at once, unless its connection is jammed.
constexpr std::chrono::milliseconds kTimeToEnd{100};

}  // namespace

Visit::Visit(Gate& gate, grpc::ServerContextBase& context)
    : gate_(gate),
      context_(context),
      peer_(context.peer()),
      caller_{[this] { return !Check().ok(); }},
      time_left_(gate.bounds.client_timeout) {
  const std::lock_guard lock(gate_.mutex_);
  gate_.visits_.insert(this);
}

Visit::~Visit() {
  upload_seat_.reset();
  seat_.reset();
  const std::lock_guard lock(gate_.mutex_);
  gate_.visits_.erase(this);
}

absl::Status Visit::Admit(Method::Kind kind, Role role) {
  if (gate_.tokens) {
    const auto& headers = context_.client_metadata();
    const auto header = headers.find("authorization");
    const grpc::string_ref value = header == headers.end() ? "" : header->second;
    LUTD_RETURN_IF_ERROR(gate_.tokens->Check({value.data(), value.size()}, role));
  }
  LUTD_RETURN_IF_ERROR(gate_.CheckServing());
  Room& room = kind == Method::Kind::kStream ? gate_.streams : gate_.calls;
  LUTD_ASSIGN_OR_RETURN(seat_, room.Enter(*this, 1, caller_));
  if (kind == Method::Kind::kUpload) {
    LUTD_ASSIGN_OR_RETURN(upload_seat_, gate_.uploads.Enter(*this, 1, caller_));
  }
  return absl::OkStatus();
}

void Visit::StartWait(bool is_idle) {
  const auto now = Clock::now();
  waiting_since = now;
  due_ = is_idle ? kNever : now + time_left_;
}

void Visit::EndWait(uint64_t moved_bytes) {
  waiting_since = kNever;
  const Clock::time_point due = due_.exchange(kNever);
  if (due == kNever) return;
  const std::chrono::milliseconds earned(moved_bytes / kLeastBytesPerMs);
  time_left_ = std::min<Clock::duration>(due - Clock::now() + earned, gate_.bounds.client_timeout);
}

absl::Status Visit::Check() const {
  if (evicted_at_.load() != kNever) return eviction_;
  if (std::chrono::system_clock::now() >= context_.deadline()) {
    return absl::DeadlineExceededError("the call's deadline has passed");
  }
  return context_.IsCancelled() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
}

void Visit::Evict(const absl::Status& why) {
  std::call_once(first_eviction_, [&] {
    eviction_ = why;
    evicted_at_ = Clock::now();
    // TryCancel would tell the client only CANCELLED, which it does not retry.
    grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(why.code()),
                                 std::string(why.message()).c_str(), nullptr);
  });
}

bool Visit::CutOffIfOverdue() {
  const auto now = Clock::now();
  if (now > due_.load())
    Evict(absl::UnavailableError("the client was too slow (--client-timeout)"));
  return evicted_at_.load() < now - kTimeToEnd;
}

}  // namespace lutd
