#include "server/rpc/transport/grpc_stream.h"

#include <thread>

namespace lutd::rpc {
namespace {

// About as long as a nearby client takes to send a chunk of a table.
constexpr std::chrono::microseconds kTimeAwake{1500};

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
  if (!is_done_) Look(/*may_sleep=*/false);
  while (!is_done_) Look(/*may_sleep=*/true);
}

// A look is a system call, which a call that has only just come is spared.
bool GrpcStream::IsCancelled() {
  const Clock::time_point now = Clock::now();
  if (!first_look_at_) first_look_at_ = now + std::chrono::milliseconds(1);
  if (!is_done_ && now >= *first_look_at_) Look(/*may_sleep=*/false);
  return is_done_ && context.IsCancelled();
}

bool GrpcStream::AwaitStep() {
  std::optional<bool> is_ok = Look(/*may_sleep=*/false);
  if (stays_awake_) {
    for (const auto bedtime = Clock::now() + kTimeAwake; !is_ok && Clock::now() < bedtime;) {
      std::this_thread::yield();
      is_ok = Look(/*may_sleep=*/false);
    }
  }
  while (!is_ok) is_ok = Look(/*may_sleep=*/true);
  if (!*is_ok) first_look_at_ = Clock::time_point();
  return *is_ok;
}

std::optional<bool> GrpcStream::Look(bool may_sleep) {
  if (may_sleep) crew_.Relieve();
  const std::optional<QueueEvent> event = NextEvent(queue, may_sleep);
  if (!event) return std::nullopt;
  if (event->tag == this) return event->is_ok;
  is_done_ = true;
  // The call ends just before its last step does. To sleep for that would wake another leader.
  return Look(/*may_sleep=*/false);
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
