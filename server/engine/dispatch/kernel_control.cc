// The part of the dispatcher that launches, reloads, stops and parks the kernel.
#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/macros.h"
#include "server/engine/dispatch/dispatcher.h"

namespace lutd::engine {
namespace {

constexpr std::chrono::milliseconds kNever = std::chrono::years(10);

// While another process wants the GPU, the kernel parks after the first of these. A parked kernel
// cannot see whether it still does, so after the second it stays up until it is preempted again.
// The third is how long that may go unnoticed.
constexpr std::chrono::microseconds kParkTimeWhenShared{500};
constexpr std::chrono::milliseconds kSharedTime{250};
constexpr std::chrono::milliseconds kWatchInterval{4};

}  // namespace

resident::Job Dispatcher::ControlJob(resident::Command command, const resident::BlockSet& blocks) {
  resident::Job job{};
  job.command = command;
  job.ticket = kControlTicket;
  job.blocks = blocks;
  job.block_count = blocks.size();
  return job;
}

auto Dispatcher::TakeControl(MutexLock& lock) {
  while (is_controlled_) changed_.wait(lock);
  is_controlled_ = true;
  while (!routed_blocks_.empty()) changed_.wait(lock);
  return absl::Cleanup([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    is_controlled_ = false;
    is_open_ = is_running_;
    changed_.notify_all();
  });
}

Dispatcher::Dispatcher(backend::Backend& backend, std::unique_ptr<ResidentKernel> kernel,
                       std::optional<std::chrono::milliseconds> park_after)
    : backend_(backend),
      kernel_(std::move(kernel)),
      parks_by_itself_(!park_after && backend.device().is_time_sliced),
      park_after_(park_after),
      launch_timer_([this](const std::stop_token& stop) { EndLaunchesInTime(stop); }) {}

Dispatcher::~Dispatcher() {
  launch_timer_ = {};
  // A kernel that hangs may yet use its memory, so this waits for it even after a fault. The daemon
  // avoids that wait by exiting without destroying the engine.
  kernel_->AwaitAll();
  if (is_running_) SendStop();
  kernel_->Join();
}

absl::Status Dispatcher::Apply(PlacementPlan placement, Shrink shrink) {
  MutexLock lock(mutex_);
  const auto control = TakeControl(lock);
  if (shrink == Shrink::kIfIdle && !is_idle() &&
      placement.shape.cluster_log2 == placement_.shape.cluster_log2 &&
      placement.shape.table_bytes_per_block < placement_.shape.table_bytes_per_block) {
    placement.shape = placement_.shape;
  }
  if (placement.shape != placement_.shape || !backend_.device().sees_new_memory) Stop(lock);
  if (!is_parked_) Load(placement);
  std::swap(placement_, placement);
  return fault();
}

absl::Status Dispatcher::WhileStopped(const std::function<void()>& work, bool is_urgent) {
  static constexpr std::chrono::milliseconds kTimeForJobs{10};
  MutexLock lock(mutex_);
  const auto control = TakeControl(lock);
  is_open_ = false;
  const auto has_drained = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_idle(); };
  if (!is_urgent && !changed_.wait_for(lock, kTimeForJobs, has_drained)) {
    return absl::UnavailableError("a long job is in flight");
  }
  Stop(lock);
  LUTD_RETURN_IF_ERROR(fault());
  mutex_.Unlock();
  work();
  mutex_.Lock();
  if (!is_parked_) Load(placement_);
  return fault();
}

absl::Status Dispatcher::Wake(MutexLock& lock, const Caller& caller) {
  const auto may_go = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !fault().ok() || !is_parked_ || !is_controlled_;
  };
  LUTD_RETURN_IF_ERROR(queue_.Await(lock, changed_, caller, may_go, "a launch"));
  if (!fault().ok() || !is_parked_) return fault();
  const auto control = TakeControl(lock);
  is_parked_ = false;
  Load(placement_);
  return fault();
}

void Dispatcher::EndLaunchesInTime(const std::stop_token& stop) {
  const auto park_at = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return (callers_ == 0 ? used_at_ : Clock::now()) + park_after_.value_or(kNever);
  };
  const auto relaunch_at = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return launched_at_ + backend_.device().max_run_time.value_or(kNever);
  };
  const auto is_up = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return is_running_ && fault().ok();
  };
  MutexLock lock(mutex_);
  while (launched_.wait(lock, stop, is_up) && !stop.stop_requested()) {
    WatchForNeighbours();
    if (const auto due = std::min(park_at(), relaunch_at()); Clock::now() < due) {
      const auto look_at = Clock::now() + (parks_by_itself_ ? kWatchInterval : kNever);
      launched_.wait_until(lock, stop, std::min(due, look_at), [] { return false; });
      continue;
    }
    const auto control = TakeControl(lock);
    const bool should_park = callers_ == 0 && Clock::now() >= park_at();
    if (!fault().ok() || !(should_park || Clock::now() >= relaunch_at())) continue;
    is_parked_ = should_park;
    Stop(lock);
    WatchForNeighbours();  // Or the next launch, however late, would learn of this one's neighbour.
    if (!is_parked_) Load(placement_);
  }
}

void Dispatcher::WatchForNeighbours() {
  if (!parks_by_itself_) return;
  const Clock::time_point now = Clock::now();
  if (kernel_->WasPreempted()) shared_until_ = now + kSharedTime;
  if (!park_after_) used_at_ = now;
  park_after_ = now < shared_until_ ? std::optional(kParkTimeWhenShared) : std::nullopt;
}

void Dispatcher::Load(const PlacementPlan& placement) {
  if (fault().ok() && !is_running_) {
    is_running_ = kernel_->Launch(placement.shape);
    all_blocks_ = {};
    all_blocks_.Add(0, placement.shelves.size());
    launched_at_ = Clock::now();
    launched_.notify_one();
  }
  if (!fault().ok()) return;

  mutex_.Unlock();
  resident::Job job = ControlJob(resident::Command::kReload, kernel_->Shelve(placement.shelves));
  mutex_.Lock();
  if (job.block_count == 0) return;
  kernel_->Submit({&job, 1});
  mutex_.Unlock();
  kernel_->Await(job).IgnoreError();
  mutex_.Lock();
}

void Dispatcher::Stop(MutexLock& lock) {
  if (!is_running_) return;
  is_open_ = false;
  while (!is_idle()) changed_.wait(lock);
  // After a fault, tickets are given back while their jobs may still be queued, and the stop could
  // overtake those jobs.
  if (fault().ok()) SendStop();
}

void Dispatcher::SendStop() {
  is_running_ = false;
  resident::Job job = ControlJob(resident::Command::kStop, all_blocks_);
  kernel_->Submit({&job, 1});
  // Join cannot be interrupted, so it is not for a kernel that has failed.
  if (kernel_->Await(job).ok()) kernel_->Join();
}

}  // namespace lutd::engine
