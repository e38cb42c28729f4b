// One call of gRPC's asynchronous API, for a thread that waits for each step.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <optional>

#include "server/rpc/transport/thread_pool.h"

namespace lutd::rpc {

struct QueueEvent {
  void* tag;
  bool is_ok;
};
// Gives nothing if the queue has shut down, or if it has no event and the thread may not sleep.
std::optional<QueueEvent> NextEvent(grpc::CompletionQueue& queue, bool may_sleep);

// On the wire, every kind of call is a stream of bytes each way. A handler then reads its own
// requests, so that it can refuse them unread, and parses them itself, so that a bad one is
// INVALID_ARGUMENT.
class GrpcStream {
 public:
  // `pool` is the one whose thread will serve the call, unless MoveTo names another.
  explicit GrpcStream(ThreadPool& pool) : pool_(&pool) { context.AsyncNotifyWhenDone(&context); }
  void MoveTo(ThreadPool& pool) { pool_ = &pool; }

  // Both return false once the call has ended.
  bool Read(grpc::ByteBuffer& bytes);
  bool Write(const grpc::ByteBuffer& bytes);
  // Sends the last reply together with the status, and returns when gRPC is done with the call.
  void Finish(const std::optional<grpc::ByteBuffer>& last, const grpc::Status& status);

  bool IsCancelled();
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

  // Handles the queue's events. If one ends a read, write or finish, gives whether that succeeded.
  std::optional<bool> Poll(bool may_sleep);
  bool AwaitStep();

  ThreadPool* pool_;
  bool spins_ = false;
  bool is_done_ = false;
  std::optional<Clock::time_point> first_poll_at_;
};

}  // namespace lutd::rpc
