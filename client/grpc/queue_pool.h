// Keeps completion queues for reuse, since making one takes a twentieth of a small call's time.
#pragma once

#include <grpcpp/completion_queue.h>

#include <memory>
#include <vector>

#include "common/mutex.h"

namespace lutd::client {

// Thread-safe.
class QueuePool {
 public:
  struct GiveBack {
    void operator()(grpc::CompletionQueue* queue) const {
      const MutexLock lock(pool->mutex_);
      pool->queues_.emplace_back(queue);
    }
    QueuePool* pool;
  };
  using Loan = std::unique_ptr<grpc::CompletionQueue, GiveBack>;  // Drain it before it goes back.

  Loan Borrow() {
    const MutexLock lock(mutex_);
    if (queues_.empty()) return {new grpc::CompletionQueue, {this}};
    Loan loan(queues_.back().release(), {this});
    queues_.pop_back();
    return loan;
  }

 private:
  Mutex mutex_;
  std::vector<std::unique_ptr<grpc::CompletionQueue>> queues_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::client
