#include "server/rpc/transport/grpc_stream.h"

#include <thread>

namespace lutd::rpc {
namespace {

// About as long as a nearby client takes to send a chunk of a table.
constexpr std::chrono::microseconds kStepSpinTime{1500};

}  // namespace

bool GrpcStream::Read(grpc::ByteBuffer& bytes) {
  stream.Read(&bytes, this);
  return AwaitStep();
}

bool GrpcStream::Write(const grpc::ByteBuffer& bytes) {
  stream.Write(bytes, this);
  return AwaitStep();
}

void GrpcStream::Finish(const std::optional<grpc::ByteBuffer>& last, const grpc::Status& status) {
  last ? stream.WriteAndFinish(*last, {}, status, this) : stream.Finish(status, this);
  AwaitStep();
  if (!is_done_) Poll(/*may_sleep=*/false);
  while (!is_done_) Poll(/*may_sleep=*/true);
}

// Polling takes a system call, so it begins only a millisecond after the first check, or once a
// step has failed. A small lookup is over by then.
bool GrpcStream::IsCancelled() {
  const Clock::time_point now = Clock::now();
  if (!first_poll_at_) first_poll_at_ = now + std::chrono::milliseconds(1);
  if (!is_done_ && now >= *first_poll_at_) Poll(/*may_sleep=*/false);
  return is_done_ && context.IsCancelled();
}

bool GrpcStream::AwaitStep() {
  std::optional<bool> is_ok = Poll(/*may_sleep=*/false);
  if (spins_) {
    for (const auto spin_end = Clock::now() + kStepSpinTime; !is_ok && Clock::now() < spin_end;) {
      std::this_thread::yield();
      is_ok = Poll(/*may_sleep=*/false);
    }
  }
  while (!is_ok) is_ok = Poll(/*may_sleep=*/true);
  if (!*is_ok) first_poll_at_ = Clock::time_point();
  return *is_ok;
}

std::optional<bool> GrpcStream::Poll(bool may_sleep) {
  if (may_sleep) pool_->EnsureLeader();
  const std::optional<QueueEvent> event = NextEvent(queue, may_sleep);
  if (!event) return std::nullopt;
  if (event->tag == this) return event->is_ok;
  is_done_ = true;
  // gRPC reports the call's end just before the end of its last step. Polling for that at once
  // avoids a sleep, which would wake another leader.
  return Poll(/*may_sleep=*/false);
}

std::optional<QueueEvent> NextEvent(grpc::CompletionQueue& queue, bool may_sleep) {
  QueueEvent event{};
  const gpr_timespec until = (may_sleep ? gpr_inf_future : gpr_inf_past)(GPR_CLOCK_MONOTONIC);
  if (queue.AsyncNext(&event.tag, &event.is_ok, until) != grpc::CompletionQueue::GOT_EVENT) {
    return std::nullopt;
  }
  return event;
}

}  // namespace lutd::rpc
