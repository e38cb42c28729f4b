// Completion queues to use again, since making one takes a twentieth of a small call's time.
#pragma once

#include <grpcpp/completion_queue.h>

#include <memory>
#include <mutex>
#include <vector>

namespace lutd {

// Thread-safe.
class SpareQueues {
 public:
  struct GiveBack {
    void operator()(grpc::CompletionQueue* queue) const {
      const std::lock_guard lock(spares->mutex_);
      spares->queues_.emplace_back(queue);
    }
    SpareQueues* spares;
  };
  using Loan = std::unique_ptr<grpc::CompletionQueue, GiveBack>;  // Must end empty.

  Loan Borrow() {
    const std::lock_guard lock(mutex_);
    if (queues_.empty()) return {new grpc::CompletionQueue, {this}};
    Loan loan(queues_.back().release(), {this});
    queues_.pop_back();
    return loan;
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<grpc::CompletionQueue>> queues_;
};

}  // namespace lutd
