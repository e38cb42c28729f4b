// The dispatcher's way with jobs.
#include "server/engine/dispatch/dispatcher.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/macros.h"
#include "lutd/detail/gather/routed_gather.h"

namespace lutd::engine {

absl::Status Dispatcher::Run(std::span<Task> tasks, const Caller& caller) {
  if (tasks.empty()) return fault();
  const auto failed = [](const Task& task) {
    return task.first_bad != detail::Completion::kNoBadIndex;
  };
  while (!tasks.empty()) {
    std::span<Task> some = tasks.first(std::min(tasks.size(), kMaxTicketsPerRequest));
    // A task that may route goes alone, since reloads wait for it.
    some = {some.begin(), std::ranges::find_if(some, &Task::may_route)};
    if (some.empty()) some = tasks.first(1);
    LUTD_RETURN_IF_ERROR(caller.Check());
    LUTD_RETURN_IF_ERROR(RunTogether(some, caller));
    if (std::ranges::any_of(some, failed)) break;
    tasks = tasks.subspan(some.size());
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::RunTogether(std::span<Task> tasks, const Caller& caller) {
  Lock lock(mutex_);
  ++callers_;
  const absl::Cleanup leave = [this] {
    --callers_;
    if (park_after_) used_at_ = Clock::now();
  };
  if (is_parked_) LUTD_RETURN_IF_ERROR(Wake(lock, caller));

  Task& task = tasks.front();
  const auto may_go = [&] { return !fault().ok() || !(is_routing_ || is_controlled_); };
  if (!task.may_route || RoutedSpan(task.job) == 1) return RunInTurn(lock, tasks, caller);

  LUTD_RETURN_IF_ERROR(routing_line_.AwaitRoom(lock, changed_, caller, may_go, "a large gather"));
  is_routing_ = true;
  if (const uint32_t span = RoutedSpan(task.job); span != 1) {
    detail::CutIntoRounds(task.job, std::countr_zero(span));
  }
  const absl::Status status = RunInTurn(lock, tasks, caller);
  is_routing_ = false;
  changed_.notify_all();
  return status;
}

uint32_t Dispatcher::RoutedSpan(const detail::Job& job) const {
  const auto copies = plan_.copies.find(job.table.id);
  if (!plan_.has_exchange || copies == plan_.copies.end()) return 1;
  return copies->second.residency.sms_per_copy;
}

absl::Status Dispatcher::RunInTurn(Lock& lock, std::span<Task> tasks, const Caller& caller) {
  const auto has_room = [&] {
    return !fault().ok() ||
           (is_open_ && std::cmp_less_equal(tasks.size(), std::popcount(free_tickets_)));
  };
  LUTD_RETURN_IF_ERROR(line_.AwaitRoom(lock, changed_, caller, has_room, "the request's jobs"));
  LUTD_RETURN_IF_ERROR(fault());
  // The poller runs a lone job soonest. Among others, it is better left free to hand them out.
  if (tasks.size() == 1 && free_tickets_ == kLookupTickets) next_member_ = resident::kPoller;
  for (Task& task : tasks) Send(task);
  lock.unlock();

  absl::Status status;
  for (Task& task : tasks) {
    const absl::StatusOr<detail::Completion> completion = kernel_->Await(task.job);
    if (completion.ok()) task.first_bad = completion->first_bad();
    status.Update(completion.status());
  }

  lock.lock();
  for (const Task& task : tasks) free_tickets_ |= uint64_t{1} << task.job.ticket;
  changed_.notify_all();
  return status;
}

void Dispatcher::Send(Task& task) {
  detail::Job& job = task.job;
  const auto copies = plan_.copies.find(job.table.id);
  const detail::BlockSet& holders =
      copies != plan_.copies.end() ? copies->second.holders : all_blocks_;
  job.crew = job.road == detail::Road::kRouted ? holders : ChooseCrew(holders, task);
  if (!job.crew.Contains(resident::kPoller)) job.early_bytes = 0;
  job.ticket = std::countr_zero(free_tickets_);
  free_tickets_ &= free_tickets_ - 1;
  kernel_->Submit(job);
}

// A block for each tile at most, since a job lasts until every member has looked at it.
detail::BlockSet Dispatcher::ChooseCrew(const detail::BlockSet& holders, const Task& task) {
  // Every job needs the poller, and in a routed job the poller waits for its cluster. The tiles of
  // a streamed job are short enough for that.
  static_assert(resident::kPoller == 0);
  uint32_t first_member = task.has_long_tiles ? 1 : 0;
  if (plan_.has_exchange && task.job.road == detail::Road::kStaged)
    first_member <<= plan_.layout.cluster_log2;

  detail::BlockSet crew;
  for (uint32_t looks = 0, members = 0; looks < detail::kMaxBlocks && members < task.job.tiles;
       ++looks) {
    const uint32_t block = next_member_++ % detail::kMaxBlocks;
    if (!holders.Contains(block) || block < first_member) continue;
    crew.Add(block, 1);
    ++members;
  }
  return crew == detail::BlockSet{} ? holders : crew;
}

uint32_t Dispatcher::jobs_in_flight() const {
  const Lock lock(mutex_);
  return std::popcount(kLookupTickets & ~free_tickets_);
}

bool Dispatcher::is_parked() const {
  const Lock lock(mutex_);
  return is_parked_;
}

GridShape Dispatcher::grid() const {
  const Lock lock(mutex_);
  return {static_cast<uint32_t>(plan_.shelves.size()), 1U << plan_.layout.cluster_log2};
}

}  // namespace lutd::engine
