#include "client/grpc/call.h"

#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd::client {
namespace {

using Lag = MinGenerationTracker::Lag;
using lane::client::UniqueLock;

constexpr int kRetriesAfterRefusals = 3;
// Only one replica may have a generation that the others skipped, and gRPC does not say how many
// there are. Each try goes to the next, so this many tries, with no pause, count as one.
constexpr int kTriesInRoundOfReplicas = 32;
constexpr std::chrono::years kForever{100};  // A much longer time would overflow the clock.

Call::Clock::time_point After(std::chrono::milliseconds time) {
  return time < kForever ? Call::Clock::now() + time : Call::Clock::time_point::max();
}

}  // namespace

Call::Call(const Connection& connection, bool has_timeout) : connection_(connection) {
  const auto& timeout = connection.options_.timeout;
  if (has_timeout && timeout) deadline_ = After(*timeout);
}

v1::LutService::Stub& Call::SetUp(grpc::ClientContext& context) const {
  if (deadline_ != Clock::time_point::max()) {
    context.set_deadline(std::chrono::system_clock::now() + (deadline_ - Clock::now()));
  }
  if (const auto& token = connection_.options_.token) {
    context.AddMetadata("authorization", "Bearer " + *token);
  }
  return *connection_.stub_;
}

AttemptResult Call::Try(Rpc rpc) const {
  if (absl::Status status = connection_.Open(); !status.ok()) return {std::move(status)};
  grpc::ClientContext context;
  AttemptResult result = AttemptResultOf(rpc(SetUp(context), context), context);
  if (result.is_from_daemon) connection_.has_reached_daemon_ = true;
  return result;
}

absl::Status Call::Retry(absl::FunctionRef<AttemptResult()> attempt) const {
  std::optional<Clock::time_point> give_up;
  Backoff backoff;
  for (int refusals = 0, skips = 0;;) {
    auto [status, is_from_daemon, needs_grpc] = attempt();
    const ErrorDetails error = DetailsOf(status);
    if (!absl::IsUnavailable(status) && error.reason != ErrorReason::kSkipped) return status;
    const Lag lag = connection_.min_generation_.OnError(error);
    if (lag == Lag::kOtherCatalog) continue;
    if (!connection_.has_reached_daemon_) return status;
    const bool is_within_round = error.reason == ErrorReason::kSkipped &&
                                 connection_.names_replicas_ &&
                                 ++skips % kTriesInRoundOfReplicas != 0;
    if (is_from_daemon && lag == Lag::kNone && !is_within_round &&
        ++refusals > kRetriesAfterRefusals) {
      return status;
    }
    if (!give_up) give_up = std::min(After(connection_.options_.retry_for), deadline_);
    const std::chrono::milliseconds pause =
        is_within_round ? std::chrono::milliseconds(0) : backoff.Next();
    if (Clock::now() + pause >= *give_up) return status;
    std::this_thread::sleep_for(pause);
  }
}

void Call::OnReply(std::string_view catalog_id, uint64_t generation) const {
  connection_.has_reached_daemon_ = true;
  if (connection_.names_replicas_) connection_.min_generation_.OnReply(catalog_id, generation);
}

absl::StatusOr<std::unique_ptr<PendingRequest>> Call::Send(const Request& request) const {
  std::unique_ptr<PendingRequest> pending;
  LUTD_RETURN_IF_ERROR(Retry([&]() -> AttemptResult {
    pending.reset();
    if (request.output != nullptr) {  // The last try may have left a write too.
      absl::Status status = AwaitLateWrites({request.output, request.result_bytes});
      if (!status.ok()) return {std::move(status)};
    }
    pending = StartOnLane(request);
    if (pending) {
      AttemptResult result = pending->Finish();
      if (!result.needs_grpc) return result;
    }
    pending = StartOnChannel(request, 0);
    AttemptResult result = pending->Finish();
    if (result.is_from_daemon) connection_.has_reached_daemon_ = true;
    if (result.status.ok()) OnReply(pending->reply.catalog_id, pending->reply.generation);
    return result;
  }));
  if (pending->reply.results.size() != request.lookups.size()) {
    return absl::InternalError("the daemon's reply is incomplete");
  }
  return pending;
}

std::shared_ptr<lane::client::Session> Call::FindSession() const {
  if (!connection_.may_use_lanes_) return nullptr;
  std::shared_ptr<lane::client::Session> session = connection_.session();
  if (!session) {
    // While another thread opens the session, gRPC takes the request, if it can.
    const UniqueLock lock(connection_.opening_mutex_, IsGrpcInherited() ? deadline_ : Clock::now());
    if (lock && connection_.open_schedule_.IsDue(Clock::now())) OpenSession();
    session = connection_.session();
  }
  return session;
}

std::unique_ptr<PendingRequest> Call::StartOnLane(const Request& request) const {
  std::shared_ptr<lane::client::Session> session = FindSession();
  return session ? lane::client::StartRequest(std::move(session), request, deadline_) : nullptr;
}

AttemptResult Call::GetOffer(lane::Offer& offer) const {
  if (IsGrpcInherited()) {
    const lane::Offer* const inherited = connection_.offer_;
    if (inherited == nullptr) return {absl::UnimplementedError("the parent process had none")};
    offer = *inherited;
    return {};
  }
  v1::GetLaneKeyResponse response;
  AttemptResult result = Try([&](auto& stub, auto& context) {
    return convert::FromGrpc(stub.GetLaneKey(&context, {}, &response));
  });
  // Every role may make this call, so that error is from a proxy that does not pass it on.
  if (absl::IsPermissionDenied(result.status)) {
    result.status = absl::UnimplementedError(result.status.message());
  }
  offer = {response.key(), response.socket(), response.question(), response.answer()};
  return result;
}

AttemptResult Call::OpenSession() const {
  if (connection_.session()) return {};
  if (absl::Status status = connection_.open_schedule_.CheckMayExist(Clock::now()); !status.ok()) {
    return {std::move(status), true};
  }
  lane::Offer offer;
  AttemptResult result = GetOffer(offer);
  if (result.status.ok()) {
    auto session = lane::client::Session::Open(connection_.socket_path_, offer, deadline_);
    result = {session.status(), true};
    if (session.ok()) connection_.offer_ = &connection_.offers_.emplace_back(std::move(offer));
    const MutexLock lock(connection_.session_mutex_);
    connection_.session_ = std::move(session).value_or(nullptr);
  }
  if (result.is_from_daemon) connection_.open_schedule_.Record(result.status, Clock::now());
  return result;
}

absl::StatusOr<lane::client::Mapping> Call::Allocate(uint64_t size_bytes, Location location) const {
  if (!connection_.may_use_lanes_) {
    return absl::UnimplementedError("lanes are turned off, or the address names replicas");
  }
  absl::StatusOr<lane::client::Mapping> mapping;
  LUTD_RETURN_IF_ERROR(Retry([&]() -> AttemptResult {
    std::shared_ptr<lane::client::Session> session;
    {
      const UniqueLock lock(connection_.opening_mutex_, deadline_);
      if (!lock) return {absl::DeadlineExceededError("no reply arrived in time")};
      if (const auto old = connection_.session()) old->CloseIfHungUp();
      if (AttemptResult opened = OpenSession(); !opened.status.ok()) return opened;
      session = connection_.session();
    }
    if (!session) return {absl::UnavailableError("the lane is closed")};
    mapping = session->Allocate(size_bytes, location, deadline_);
    return {mapping.status()};
  }));
  return mapping;
}

std::chrono::milliseconds Backoff::Next() {
  std::random_device random;
  const int pause_ms = std::uniform_int_distribution(longest_ms_ / 2, longest_ms_)(random);
  longest_ms_ = std::min(2 * longest_ms_, 500);
  return std::chrono::milliseconds(pause_ms);
}

}  // namespace lutd::client
