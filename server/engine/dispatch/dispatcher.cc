// The part of the dispatcher that sends jobs.
#include "server/engine/dispatch/dispatcher.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/macros.h"

namespace lutd::engine {
namespace {

// Whether the task is routed if its table is spread over a cluster.
bool CouldRoute(const Task& task) {
  return ChooseStrategy(task.work, /*can_route=*/true) == resident::Strategy::kRouted;
}

}  // namespace

absl::Status Dispatcher::Run(std::span<Task> tasks, const Caller& caller) {
  if (tasks.empty()) return fault();
  const auto failed = [](const Task& task) { return task.first_bad != resident::kNoBadIndex; };
  while (!tasks.empty()) {
    std::span<Task> some = tasks.first(std::min(tasks.size(), kMaxTicketsPerRequest));
    // A task that could be routed goes alone, since reloads wait for it.
    some = {some.begin(), std::ranges::find_if(some, CouldRoute)};
    if (some.empty()) some = tasks.first(1);
    LUTD_RETURN_IF_ERROR(caller.Check());
    LUTD_RETURN_IF_ERROR(RunTogether(some, caller));
    if (std::ranges::any_of(some, failed)) break;
    tasks = tasks.subspan(some.size());
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::RunTogether(std::span<Task> tasks, const Caller& caller) {
  MutexLock lock(mutex_);
  ++callers_;
  const absl::Cleanup leave = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    --callers_;
    if (park_after_) used_at_ = Clock::now();
  };
  if (is_parked_) LUTD_RETURN_IF_ERROR(Wake(lock, caller));
  if (!CouldRoute(tasks.front()) || HoldersOf(tasks.front()).routed_span_log2 == 0) {
    return SendAndWait(lock, tasks, /*may_route=*/false, caller);
  }

  const auto may_go = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !fault().ok() || !(is_routing_ || is_controlled_);
  };
  LUTD_RETURN_IF_ERROR(routing_queue_.Await(lock, changed_, caller, may_go, "a large gather"));
  is_routing_ = true;
  const absl::Status status = SendAndWait(lock, tasks, /*may_route=*/true, caller);
  is_routing_ = false;
  changed_.notify_all();
  return status;
}

absl::Status Dispatcher::SendAndWait(MutexLock& lock, std::span<Task> tasks, bool may_route,
                                     const Caller& caller) {
  const auto has_tickets = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !fault().ok() ||
           (is_open_ && std::cmp_less_equal(tasks.size(), std::popcount(free_tickets_)));
  };
  LUTD_RETURN_IF_ERROR(queue_.Await(lock, changed_, caller, has_tickets, "the request's jobs"));
  LUTD_RETURN_IF_ERROR(fault());

  // The poller runs a lone job soonest. Among others, it is better left free to hand them out.
  if (tasks.size() == 1 && is_idle()) next_block_ = resident::kPoller;
  std::array<uint32_t, kMaxTicketsPerRequest> tickets{};
  for (size_t i = 0; i < tasks.size(); ++i) {
    resident::Holders holders = HoldersOf(tasks[i]);
    if (!may_route) holders.routed_span_log2 = 0;
    auto [job, next_block] = PlanJob(tasks[i].work, holders, next_block_);
    next_block_ = next_block;
    tickets[i] = job.ticket = std::countr_zero(free_tickets_);
    free_tickets_ &= free_tickets_ - 1;
    kernel_->Submit(job);
  }

  mutex_.Unlock();
  absl::Status status;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const absl::StatusOr<resident::Completion> completion = kernel_->Await(tickets[i]);
    if (completion.ok()) tasks[i].first_bad = completion->first_bad();
    status.Update(completion.status());
  }
  mutex_.Lock();
  for (size_t i = 0; i < tasks.size(); ++i) free_tickets_ |= uint64_t{1} << tickets[i];
  changed_.notify_all();
  return status;
}

resident::Holders Dispatcher::HoldersOf(const Task& task) const {
  resident::Holders holders{all_blocks_};
  if (placement_.has_exchange) holders.poller_group = 1U << placement_.shape.cluster_log2;
  const auto copies = placement_.copies.find(task.work.table->id);
  if (copies == placement_.copies.end()) return holders;
  holders.blocks = copies->second.holders;
  if (placement_.has_exchange) {
    holders.routed_span_log2 = std::countr_zero(copies->second.residency.sms_per_copy);
  }
  return holders;
}

KernelState Dispatcher::state() const {
  const MutexLock lock(mutex_);
  return {static_cast<uint32_t>(placement_.shelves.size()), 1U << placement_.shape.cluster_log2,
          static_cast<uint32_t>(std::popcount(kLookupTickets & ~free_tickets_)), is_parked_};
}

}  // namespace lutd::engine
