#include "server/rpc/admission/visit.h"

#include <grpc/grpc.h>
#include <grpcpp/server_context.h>

#include <algorithm>
#include <utility>

#include "common/checks.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "server/rpc/transport/listener.h"

namespace lutd::rpc {
namespace {

// The slowest that a client may be in the long run.
constexpr uint64_t kLeastBytesPerMs = 256;

// Other calls' bytes earn time too, so one wait earns no more than the largest message would.
constexpr std::chrono::milliseconds kLongestCredit{kMaxMessageBytes / kLeastBytesPerMs};

// A generous guess at the headers and frames round a message.
constexpr uint64_t WireBytes(uint64_t size_bytes) { return size_bytes + size_bytes / 64 + kKiB; }

// A call that is cut off ends at once, unless its connection is jammed.
constexpr std::chrono::milliseconds kTimeToEnd{100};

}  // namespace

Visit::Visit(Gate& gate, grpc::ServerContextBase& context, std::function<bool()> is_cancelled)
    : gate_(gate),
      context_(context),
      is_cancelled_(std::move(is_cancelled)),
      peer_(PeerName(context.peer())),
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
  gate_.read_bytes_[peer_] += TakeReadBytes();
}

absl::Status Visit::Admit(Method::Kind kind, Role role) {
  if (gate_.tokens) {
    const auto& headers = context_.client_metadata();
    const auto header = headers.find("authorization");
    const grpc::string_ref value = header == headers.end() ? "" : header->second;
    LUTD_RETURN_IF_ERROR(gate_.tokens->Check({value.data(), value.size()}, role));
  }
  LUTD_RETURN_IF_ERROR(gate_.CheckServing());
  if (kind == Method::Kind::kUpload) {
    LUTD_ASSIGN_OR_RETURN(seat_, gate_.updates.Enter(*this, 1, caller_));
    LUTD_ASSIGN_OR_RETURN(upload_seat_, gate_.uploads.Enter(*this, 1, caller_));
    return absl::OkStatus();
  }
  is_stream_ = kind == Method::Kind::kStream;
  if (is_stream_) LUTD_RETURN_IF_ERROR(CheckStreamsOfPeer());
  LUTD_ASSIGN_OR_RETURN(seat_, (is_stream_ ? gate_.streams : gate_.calls).Enter(*this, 1, caller_));
  return absl::OkStatus();
}

absl::Status Visit::CheckStreamsOfPeer() {
  if (peer_.empty()) return absl::OkStatus();
  const std::lock_guard lock(gate_.mutex_);
  const auto is_alike = [&](const Visit* visit) {
    return visit->is_stream_ && visit->peer_ == peer_;
  };
  return CheckLimit("the number of streams on one connection",
                    std::ranges::count_if(gate_.visits_, is_alike), Bounds::kStreamsPerConnection);
}

void Visit::StartWait(Wait wait, bool is_idle) {
  const auto now = Clock::now();
  waiting_since = wait_start_ = now;
  due_ = is_idle ? kNever : now + time_left_;
  wait_ = wait;
}

void Visit::EndWait(uint64_t moved_bytes) {
  if (wait_.exchange(Wait::kNone) == Wait::kToRead) read_bytes_ += WireBytes(moved_bytes);
  waiting_since = kNever;
  const Clock::time_point due = due_.exchange(kNever);
  if (due == kNever) return;
  const std::chrono::milliseconds earned(moved_bytes / kLeastBytesPerMs);
  time_left_ = std::min<Clock::duration>(due - Clock::now() + earned, gate_.bounds.client_timeout);
}

void Visit::Credit(uint64_t moved_bytes) {
  const auto now = Clock::now();
  if (now > wait_start() + kLongestCredit) return;
  const auto postpone = [&](std::atomic<Clock::time_point>& time, Clock::time_point latest) {
    Clock::time_point old = time;
    const std::chrono::milliseconds earned(moved_bytes / kLeastBytesPerMs);
    if (old != kNever) time.compare_exchange_strong(old, std::min(old + earned, latest));
  };
  postpone(waiting_since, now);
  postpone(due_, now + gate_.bounds.client_timeout);
}

absl::Status Visit::Check() const {
  if (is_evicted()) return eviction_;
  if (std::chrono::system_clock::now() >= context_.deadline()) {
    return absl::DeadlineExceededError("the call's deadline has passed");
  }
  return is_cancelled_() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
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

}  // namespace lutd::rpc
