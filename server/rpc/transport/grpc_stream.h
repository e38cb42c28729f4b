// One call of gRPC's asynchronous API, for a thread that waits for each step.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <optional>
#include <thread>

#include "server/rpc/transport/thread_pool.h"

namespace lutd::rpc {

struct QueueEvent {
  void* tag;
  bool is_ok;
};

// Returns nothing if the queue has shut down, or if it has no event and the thread may not sleep.
inline std::optional<QueueEvent> NextEvent(grpc::CompletionQueue& queue, bool may_sleep) {
  QueueEvent event{};
  const gpr_timespec until = (may_sleep ? gpr_inf_future : gpr_inf_past)(GPR_CLOCK_MONOTONIC);
  if (queue.AsyncNext(&event.tag, &event.is_ok, until) != grpc::CompletionQueue::GOT_EVENT) {
    return std::nullopt;
  }
  return event;
}

// On the wire, every kind of call is a stream of bytes each way. A handler then reads its own
// requests, so that it can refuse them unread, and parses them itself, so that a bad one is
// INVALID_ARGUMENT.
class GrpcStream {
 public:
  // `pool` is the one whose thread will serve the call, unless MoveTo names another.
  explicit GrpcStream(ThreadPool& pool) : pool_(&pool) { context.AsyncNotifyWhenDone(&context); }
  void MoveTo(ThreadPool& pool) { pool_ = &pool; }

  // Read and Write return false once the call has ended.
  bool Read(grpc::ByteBuffer& bytes) {
    stream.Read(&bytes, this);
    return AwaitStep();
  }

  bool Write(const grpc::ByteBuffer& bytes) {
    stream.Write(bytes, this);
    return AwaitStep();
  }

  // Sends the last reply together with the status, and returns when gRPC is done with the call.
  void Finish(const std::optional<grpc::ByteBuffer>& last, const grpc::Status& status) {
    last ? stream.WriteAndFinish(*last, {}, status, this) : stream.Finish(status, this);
    AwaitStep();
    if (!is_done_) Poll(/*may_sleep=*/false);
    while (!is_done_) Poll(/*may_sleep=*/true);
  }

  // Polling takes a system call, so it begins only a millisecond after the first check, or once a
  // step has failed. A small lookup is over by then.
  bool IsCancelled() {
    const Clock::time_point now = Clock::now();
    if (!first_poll_at_) first_poll_at_ = now + std::chrono::milliseconds(1);
    if (!is_done_ && now >= *first_poll_at_) Poll(/*may_sleep=*/false);
    return is_done_ && context.IsCancelled();
  }

  // Lets another thread take new calls meanwhile.
  void ExpectLongWork() { pool_->EnsureLeader(); }
  // Makes each wait spin for a moment first. A thread that sleeps inside gRPC may become the one
  // that watches all sockets, and then every other call has to wake it.
  void SpinBeforeSleeping() { spins_ = true; }

  // For gRPC to fill in, when it is asked for a call.
  grpc::CompletionQueue queue;
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};

 private:
  using Clock = std::chrono::steady_clock;

  // About as long as a nearby client takes to send a chunk of a table.
  static constexpr std::chrono::microseconds kStepSpinTime{1500};

  // Handles the queue's events. If one ends a read, write or finish, gives whether that succeeded.
  std::optional<bool> Poll(bool may_sleep) {
    if (may_sleep) pool_->EnsureLeader();
    const std::optional<QueueEvent> event = NextEvent(queue, may_sleep);
    if (!event) return std::nullopt;
    if (event->tag == this) return event->is_ok;
    is_done_ = true;
    // gRPC reports the call's end just before the end of its last step. Polling for that at once
    // avoids a sleep, which would wake another leader.
    return Poll(/*may_sleep=*/false);
  }

  // Waits for the read, write or finish under way, and returns whether it succeeded.
  bool AwaitStep() {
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

  ThreadPool* pool_;
  bool spins_ = false;
  bool is_done_ = false;
  std::optional<Clock::time_point> first_poll_at_;
};

}  // namespace lutd::rpc
