#include "client/call.h"

#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "client/grpc_exchange.h"
#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

constexpr int kRetriesAfterRefusals = 3;
constexpr std::chrono::seconds kTimeWithoutLanes{1};  // After a failure to open a session.
constexpr std::chrono::years kForever{100};           // Much more would overflow the clock.

ClientCall::Clock::time_point After(std::chrono::milliseconds time) {
  return time < kForever ? ClientCall::Clock::now() + time : ClientCall::Clock::time_point::max();
}

}  // namespace

ClientCall::ClientCall(const Connection& connection, bool has_timeout) : connection_(connection) {
  const auto& timeout = connection.options_.timeout;
  if (has_timeout && timeout) deadline_ = After(*timeout);
}

void ClientCall::SetUp(grpc::ClientContext& context) const {
  if (deadline_ != Clock::time_point::max()) {
    context.set_deadline(std::chrono::system_clock::now() + (deadline_ - Clock::now()));
  }
  if (const auto& token = connection_.options_.token) {
    context.AddMetadata("authorization", "Bearer " + *token);
  }
}

Outcome ClientCall::Try(const Rpc& rpc) const {
  if (!connection_.stub_) return {connection_.channels_.status()};
  grpc::ClientContext context;
  SetUp(context);
  Outcome outcome = OutcomeOf(rpc(*connection_.stub_, context), context);
  if (outcome.is_from_daemon) connection_.has_had_an_answer_ = true;
  return outcome;
}

absl::Status ClientCall::WithRetries(const Rpc& rpc) const {
  return Retry([&] { return Try(rpc); });
}

absl::Status ClientCall::Retry(absl::FunctionRef<Outcome()> attempt) const {
  std::optional<Clock::time_point> give_up;
  Backoff backoff;
  for (int refusals = 0;;) {
    auto [status, is_from_daemon] = attempt();
    if (!absl::IsUnavailable(status) && !IsSkipped(status)) return status;
    const Floor::Lag lag = connection_.floor_.NoteError(status);
    if (lag == Floor::Lag::kOtherCatalog) continue;
    if (!connection_.has_had_an_answer_) return status;
    if (is_from_daemon && lag == Floor::Lag::kNone && ++refusals > kRetriesAfterRefusals) {
      return status;
    }
    if (!give_up) give_up = std::min(After(connection_.options_.retry_for), deadline_);
    const std::chrono::milliseconds pause = backoff.Next();
    if (Clock::now() + pause >= *give_up) return status;
    std::this_thread::sleep_for(pause);
  }
}

void ClientCall::Note(std::string_view catalog_id, uint64_t generation) const {
  connection_.has_had_an_answer_ = true;
  if (connection_.names_replicas_) connection_.floor_.Note(catalog_id, generation);
}

std::unique_ptr<Exchange> ClientCall::Start(const Request& request, size_t channel) const {
  std::unique_ptr<Exchange> exchange = StartOnLane(request);
  return exchange ? std::move(exchange) : StartOnChannel(request, channel);
}

absl::StatusOr<std::unique_ptr<Exchange>> ClientCall::Send(const Request& request) const {
  std::unique_ptr<Exchange> exchange;
  LUTD_RETURN_IF_ERROR(Retry([&] {
    exchange.reset();
    exchange = StartOnLane(request);
    if (exchange) {
      // A broken lane does not say why. gRPC does, or finds a new daemon.
      Outcome outcome = exchange->Finish();
      if (outcome.is_from_daemon || !absl::IsUnavailable(outcome.status)) return outcome;
    }
    exchange = StartOnChannel(request, 0);
    Outcome outcome = exchange->Finish();
    if (outcome.is_from_daemon) connection_.has_had_an_answer_ = true;
    if (outcome.status.ok()) Note(exchange->answer.catalog_id, exchange->answer.generation);
    return outcome;
  }));
  if (exchange->answer.results.size() != request.lookups.size()) {
    return absl::InternalError("the daemon's reply is incomplete");
  }
  return exchange;
}

std::unique_ptr<Exchange> ClientCall::StartOnChannel(Request request, size_t channel) const {
  by_grpc.Note();
  request.consistency = seen().Raise(request.consistency);
  auto exchange = std::make_unique<GrpcExchange>(connection_.queues_);
  if (connection_.stub_) SetUp(exchange->context());
  exchange->Start(connection_.channel(channel), request);
  return exchange;
}

std::unique_ptr<Exchange> ClientCall::StartOnLane(const Request& request) const {
  if (connection_.socket_path_.empty()) return nullptr;
  std::shared_ptr<lane::Session> session = connection_.session();
  if (!session) {
    const std::unique_lock lock(connection_.opening_mutex_, std::try_to_lock);
    if (lock && Clock::now() >= connection_.open_again_at_) OpenSession();
    session = connection_.session();
  }
  return session ? lane::StartExchange(std::move(session), request, deadline_) : nullptr;
}

Outcome ClientCall::OpenSession() const {
  if (connection_.session()) return {};
  v1::GetLaneKeyResponse response;
  Outcome outcome = Try([&](auto& stub, auto& context) {
    return convert::FromGrpc(stub.GetLaneKey(&context, {}, &response));
  });
  if (outcome.status.ok()) {
    auto session = lane::Session::Open(connection_.socket_path_, response.key(), deadline_);
    outcome = {session.status(), true};
    const std::lock_guard lock(connection_.session_mutex_);
    connection_.session_ = std::move(session).value_or(nullptr);
  }
  if (!outcome.status.ok() && outcome.is_from_daemon) {
    connection_.open_again_at_ = Clock::now() + kTimeWithoutLanes;
  }
  return outcome;
}

absl::StatusOr<lane::Mapping> ClientCall::Allocate(uint64_t size_bytes, Location location) const {
  if (connection_.socket_path_.empty()) return absl::UnimplementedError("the address is not unix:");
  absl::StatusOr<lane::Mapping> mapping;
  LUTD_RETURN_IF_ERROR(Retry([&]() -> Outcome {
    std::unique_lock lock(connection_.opening_mutex_, deadline_);
    if (!lock) return {absl::DeadlineExceededError("no reply arrived in time")};
    if (const auto old = connection_.session()) old->CheckOnDaemon();
    if (Outcome opened = OpenSession(); !opened.status.ok()) return opened;
    const std::shared_ptr<lane::Session> session = connection_.session();
    lock.unlock();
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

}  // namespace lutd
