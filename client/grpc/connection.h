// The channels and lanes that a Client's copies share.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/grpc/min_generation.h"
#include "client/grpc/seen_generations.h"
#include "client/lane/open_schedule.h"
#include "client/lane/session.h"
#include "common/mutex.h"
#include "lutd/client.h"
#include "lutd/v1/service.grpc.pb.h"
#include "proto/tls_files.h"

namespace lutd::client {

// Reuses completion queues, since making one takes a twentieth of a small call's time. Thread-safe.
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

// Belongs to the process that made it.
class Connection {
 public:
  // This many threads send the pieces of a large batch, each on a connection of its own.
  static constexpr size_t kChannels = 8;
  // A channel connects to every replica, so there the threads share fewer.
  static constexpr size_t kChannelsToReplicas = 4;

  // Does not start gRPC, so the child of a fork that comes before the first call can still use it.
  Connection(std::string address, const ClientOptions& options);

  // Makes the channels, unless it has. An error, such as a bad token, fails every RPC.
  absl::Status Open() const;
  // Requires that Open has succeeded. Each channel connects when it is first used.
  const std::shared_ptr<grpc::Channel>& channel(size_t number) const {
    return channels_[number % channels_.size()];
  }

  // Whether it was made before a fork, of which this process is the child. Then its sockets are the
  // parent's too, and its locks may be held by threads that are gone. So do not destroy it, and
  // call nothing but Renew, which takes no lock.
  bool is_inherited() const { return forks_ != lane::client::Forks(); }
  // Returns a connection for this process. It has the offer of lanes, so they need no gRPC.
  std::unique_ptr<Connection> Renew() const;

 private:
  friend class Call;
  void MakeChannels() const;
  std::shared_ptr<lane::client::Session> session() const;  // Null if none is open.

  const std::string address_;
  const ClientOptions options_;
  const std::string socket_path_;  // Empty unless the address is `unix:`.
  const bool names_replicas_;
  const bool may_use_lanes_ = options_.lanes && !names_replicas_;
  const absl::StatusOr<TlsFiles> tls_files_;  // Or what is wrong with the options for access.
  const uint64_t forks_ = lane::client::Forks();

  mutable std::once_flag open_once_;  // Guards the writes to the next two.
  mutable std::vector<std::shared_ptr<grpc::Channel>> channels_;
  mutable std::unique_ptr<v1::LutService::Stub> stub_;

  mutable QueuePool queues_;
  mutable std::atomic<bool> has_reached_daemon_ = false;
  mutable MinGenerationTracker min_generation_;  // Stays at 0 unless the address names replicas.
  mutable SeenGenerations seen_;

  mutable lane::client::TimedMutex opening_mutex_;  // Held while a session is opened.
  mutable lane::client::OpenSchedule open_schedule_ ABSL_GUARDED_BY(opening_mutex_);
  // Those that have led to a session. None is freed, so that `offer_` is always readable.
  mutable std::list<lane::Offer> offers_ ABSL_GUARDED_BY(opening_mutex_);
  mutable std::atomic<const lane::Offer*> offer_ = nullptr;  // The latest.
  mutable Mutex session_mutex_;
  mutable std::shared_ptr<lane::client::Session> session_ ABSL_GUARDED_BY(session_mutex_);
};

// Whether gRPC was started before a fork, of which this process is the child. It then lacks gRPC's
// threads and shares its sockets and its epoll set, so an RPC could hang, or take the parent's
// reply.
bool IsGrpcInherited();

}  // namespace lutd::client

// Holds a client's connection, and renews it in the child of a fork. Thread-safe.
class lutd::Client::Impl {
 public:
  Impl(const std::string& address, const ClientOptions& options)
      : current_(new client::Connection(address, options)) {}
  ~Impl() {
    if (!current_.load()->is_inherited()) delete current_.load();
  }

  const client::Connection& connection() const {
    const client::Connection* current = current_;
    if (!current->is_inherited()) return *current;
    std::unique_ptr<client::Connection> renewed = current->Renew();
    return current_.compare_exchange_strong(current, renewed.get()) ? *renewed.release() : *current;
  }

 private:
  mutable std::atomic<const client::Connection*> current_;
};
