// The dispatcher's way with the kernel itself: launches, reloads, stops and parking.
#include <algorithm>
#include <utility>

#include "common/macros.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/dispatch/watchdog.h"

namespace lutd::engine {

// The sole right to the control ticket. Begins and ends under the lock.
class Dispatcher::Control {
 public:
  Control(Dispatcher& dispatcher, Lock& lock) : dispatcher_(dispatcher) {
    dispatcher.changed_.wait(lock, [&] { return !dispatcher.is_controlled_; });
    dispatcher.is_controlled_ = true;
    dispatcher.changed_.wait(lock, [&] { return !dispatcher.is_routing_; });
  }
  Control(const Control&) = delete;
  ~Control() {
    dispatcher_.is_controlled_ = false;
    dispatcher_.is_open_ = dispatcher_.running_;
    dispatcher_.changed_.notify_all();
  }

 private:
  Dispatcher& dispatcher_;
};

Dispatcher::Dispatcher(backend::Backend& backend, std::unique_ptr<ResidentKernel> kernel,
                       std::chrono::milliseconds stall_timeout,
                       std::optional<std::chrono::milliseconds> park_after)
    : backend_(backend),
      kernel_(std::move(kernel)),
      park_after_(park_after),
      watchdog_(StartWatchdog(*kernel_, stall_timeout)),
      timekeeper_([this](const std::stop_token& stop) { EndLaunchesInTime(stop); }) {}

Dispatcher::~Dispatcher() {
  timekeeper_ = {};
  // No memory may be freed under a kernel that only hangs, so this waits. A daemon exits instead.
  kernel_->AwaitAll();
  if (running_) SendStop();
  kernel_->Join();
}

absl::Status Dispatcher::Arrange(Plan plan) {
  Lock lock(mutex_);
  const Control control(*this, lock);
  // More L1 is not worth holding up the jobs in flight.
  if (free_tickets_ != kLookupTickets && plan.layout.cluster_log2 == plan_.layout.cluster_log2 &&
      plan.layout.table_bytes_per_block < plan_.layout.table_bytes_per_block) {
    plan.layout = plan_.layout;
  }
  if (plan.layout != plan_.layout || !backend_.device().sees_new_memory) Stop(lock);
  if (!is_parked_) Load(lock, plan);
  std::swap(plan_, plan);
  return fault();
}

absl::Status Dispatcher::WhileStopped(const std::function<void()>& work, bool is_urgent) {
  static constexpr std::chrono::milliseconds kTimeForJobs{10};
  Lock lock(mutex_);
  const Control control(*this, lock);
  is_open_ = false;
  const auto is_idle = [this] { return free_tickets_ == kLookupTickets; };
  if (!is_urgent && !changed_.wait_for(lock, kTimeForJobs, is_idle)) {
    return absl::UnavailableError("a long job is in flight");
  }
  Stop(lock);
  LUTD_RETURN_IF_ERROR(fault());
  lock.unlock();
  work();
  lock.lock();
  if (!is_parked_) Load(lock, plan_);
  return fault();
}

absl::Status Dispatcher::Wake(Lock& lock, const Caller& caller) {
  const auto may_go = [this] { return !fault().ok() || !is_parked_ || !is_controlled_; };
  LUTD_RETURN_IF_ERROR(line_.AwaitRoom(lock, changed_, caller, may_go, "a launch"));
  if (!fault().ok() || !is_parked_) return fault();
  const Control control(*this, lock);
  is_parked_ = false;
  Load(lock, plan_);
  return fault();
}

void Dispatcher::EndLaunchesInTime(const std::stop_token& stop) {
  static constexpr std::chrono::milliseconds kNever = std::chrono::years(10);
  const auto park_at = [this] {
    return (callers_ == 0 ? used_at_ : Clock::now()) + park_after_.value_or(kNever);
  };
  const auto relaunch_at = [this] {
    return launched_at_ + backend_.device().max_run_time.value_or(kNever);
  };
  Lock lock(mutex_);
  while (launched_.wait(lock, stop, [this] { return running_ && fault().ok(); }) &&
         !stop.stop_requested()) {
    if (const auto due = std::min(park_at(), relaunch_at()); Clock::now() < due) {
      launched_.wait_until(lock, stop, due, [] { return false; });
      continue;
    }
    const Control control(*this, lock);
    const bool is_idle = callers_ == 0 && Clock::now() >= park_at();
    if (!fault().ok() || !(is_idle || Clock::now() >= relaunch_at())) continue;
    is_parked_ = is_idle;
    Stop(lock);
    if (!is_parked_) Load(lock, plan_);
  }
}

void Dispatcher::Load(Lock& lock, const Plan& plan) {
  if (fault().ok() && !running_) {
    running_ = kernel_->Launch(plan.layout);
    all_blocks_ = {};
    all_blocks_.Add(0, plan.shelves.size());
    launched_at_ = Clock::now();
    launched_.notify_one();
  }
  if (!fault().ok()) return;

  lock.unlock();
  detail::Job job{};
  job.operation = detail::Operation::kReload;
  job.ticket = kControlTicket;
  job.crew = kernel_->Shelve(plan.shelves);
  lock.lock();
  if (job.crew == detail::BlockSet{}) return;
  kernel_->Submit(job);
  lock.unlock();
  kernel_->Await(job).IgnoreError();
  lock.lock();
}

void Dispatcher::Stop(Lock& lock) {
  if (!running_) return;
  is_open_ = false;
  changed_.wait(lock, [this] { return free_tickets_ == kLookupTickets; });
  // After a fault, a free ticket's job may still be waiting, and the stop could overtake it.
  if (fault().ok()) SendStop();
}

void Dispatcher::SendStop() {
  running_ = false;
  detail::Job job{};
  job.operation = detail::Operation::kStop;
  job.ticket = kControlTicket;
  job.crew = all_blocks_;
  kernel_->Submit(job);
  if (kernel_->Await(job).ok()) kernel_->Join();  // Which nothing could interrupt.
}

}  // namespace lutd::engine
