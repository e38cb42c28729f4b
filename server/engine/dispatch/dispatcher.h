// Shares the kernel among threads, and sends each job to the blocks that hold its table.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "lutd/detail/lookup/lookup.h"
#include "server/engine/caller.h"
#include "server/engine/dispatch/resident_kernel.h"
#include "server/engine/placement/placement.h"
#include "server/engine/wait_queue.h"

namespace lutd::engine {

// A job, and what came of it.
struct Task {
  detail::Job job = {};
  bool has_long_tiles = false;  // Then it keeps off the poller, which every other job needs.
  bool may_route = false;       // If its table turns out to be spread over a cluster.
  uint64_t first_bad = detail::Completion::kNoBadIndex;
};

struct GridShape {
  uint32_t blocks;
  uint32_t cluster_size;
};

inline constexpr std::chrono::seconds kDefaultStallTimeout{10};

// Thread-safe. The first error from the device is final: every later call returns it.
class Dispatcher {
 public:
  // With `park_after`, the kernel ends once it has been idle that long, and the next job launches
  // it.
  Dispatcher(backend::Backend& backend, std::unique_ptr<ResidentKernel> kernel,
             std::chrono::milliseconds stall_timeout,
             std::optional<std::chrono::milliseconds> park_after);
  ~Dispatcher();

  // Returns once the chip holds what `plan` says, or will when it wakes. Jobs go on meanwhile,
  // unless the plan needs another layout: then new ones wait while the kernel drains and is
  // launched again. The first call makes the first launch.
  absl::Status Arrange(Plan plan);

  // Makes new jobs wait while `work` runs with no kernel on the device. After a fault, skips it.
  // Unless `is_urgent`, gives UNAVAILABLE if the jobs in flight take long to end.
  absl::Status WhileStopped(const std::function<void()>& work, bool is_urgent = true);

  // Runs the tasks, choosing each job's crew and ticket. Unless there is a fault, the device is
  // then done with their buffers. It sends no more of them after a bad index, or once the caller
  // gives up.
  absl::Status Run(std::span<Task> tasks, const Caller& caller);

  absl::Status fault() const { return kernel_->fault(); }
  uint32_t jobs_in_flight() const;
  bool is_parked() const;
  GridShape grid() const;
  Counters counters() const { return kernel_->counters(); }

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  class Control;

  // Reloads and stops have a ticket of their own, so that lookups cannot hold them up.
  static constexpr uint32_t kControlTicket = 0;
  static constexpr uint64_t kLookupTickets = ~(uint64_t{1} << kControlTicket);
  // A request takes this many tickets at most, and all at once, so requests cannot deadlock.
  static constexpr size_t kMaxTicketsPerRequest = 16;

  // If a task may route, it is the only one.
  absl::Status RunTogether(std::span<Task> tasks, const Caller& caller);
  absl::Status RunInTurn(Lock& lock, std::span<Task> tasks, const Caller& caller);
  uint32_t RoutedSpan(const detail::Job& job) const;  // 1 if the job cannot be routed.
  void Send(Task& task);
  detail::BlockSet ChooseCrew(const detail::BlockSet& holders, const Task& task);

  // In kernel_control.cc. The first two need `Control`.
  void Load(Lock& lock, const Plan& plan);  // Launches the kernel first, if it does not run.
  void Stop(Lock& lock);                    // Does nothing after a fault.
  void SendStop();
  absl::Status Wake(Lock& lock, const Caller& caller);
  void EndLaunchesInTime(const std::stop_token& stop);

  backend::Backend& backend_;
  const std::unique_ptr<ResidentKernel> kernel_;
  const std::optional<std::chrono::milliseconds> park_after_;
  const std::jthread watchdog_;

  mutable std::mutex mutex_;  // Guards what follows, and makes the ring single-producer.
  std::condition_variable changed_;
  WaitQueue line_;
  bool running_ = false;  // Whether the kernel has been launched, and not been told to stop.
  bool is_open_ = false;  // Whether it takes new lookups.
  bool is_parked_ = false;
  uint32_t callers_ = 0;  // In RunTogether. The kernel is not parked while there are any.
  Clock::time_point launched_at_;
  Clock::time_point used_at_ = Clock::now();  // Kept only for `park_after_`.
  std::condition_variable_any launched_;
  // In a routed job and in a reload, blocks wait for each other. They would not agree on the order
  // of two, so one runs at a time, and a reload goes first.
  WaitQueue routing_line_;
  bool is_routing_ = false;
  bool is_controlled_ = false;
  Plan plan_;
  detail::BlockSet all_blocks_;
  uint64_t free_tickets_ = kLookupTickets;
  uint32_t next_member_ = 0;  // Blocks take turns in crews.

  std::jthread timekeeper_;
};

}  // namespace lutd::engine
