// One call of gRPC's asynchronous API, for a thread that waits for each step.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <optional>

#include "server/rpc/transport/crew.h"

namespace lutd::rpc {

struct QueueEvent {
  void* tag;
  bool is_ok;
};
std::optional<QueueEvent> NextEvent(grpc::CompletionQueue& queue, bool may_sleep);

// On the wire, every kind of call is a stream of bytes each way. A handler then reads its own
// requests, so that it can refuse them unread, and parses them itself, so that a bad one is
// INVALID_ARGUMENT.
class GrpcStream {
 public:
  explicit GrpcStream(Crew& crew) : crew_(crew) { context.AsyncNotifyWhenDone(&context); }

  // Both return false once the call has ended.
  bool Read(grpc::ByteBuffer& bytes);
  bool Write(const grpc::ByteBuffer& bytes);
  // Sends the last reply together with the status, and returns when gRPC is done with the call.
  void Finish(const std::optional<grpc::ByteBuffer>& last, const grpc::Status& status);

  bool IsCancelled();
  void ExpectLongWork() { crew_.Relieve(); }
  // Each step is then waited for awake at first. gRPC has a thread that sleeps in it watch every
  // socket, so that each other call would have to wake this one.
  void StayAwake() { stays_awake_ = true; }

  // For gRPC to fill in, when it is asked for a call.
  grpc::CompletionQueue queue;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{&context};

 private:
  using Clock = std::chrono::steady_clock;

  // Takes the events that have come. If one ends a step, gives whether that succeeded.
  std::optional<bool> Look(bool may_sleep);
  bool AwaitStep();

  Crew& crew_;
  bool stays_awake_ = false;
  bool is_done_ = false;
  std::optional<Clock::time_point> first_look_at_;
};

}  // namespace lutd::rpc
