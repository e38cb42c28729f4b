// The host's side of the mailbox: sends jobs to the resident kernel, and reads what it reports.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/resident/job.h"
#include "kernels/resident/mailbox.h"
#include "lutd/info.h"

namespace lutd::engine {

// The caller serialises Launch, Shelve and AwaitAll with Submit, and gives each ticket to one job
// at a time. The other methods may run beside anything.
class ResidentKernel {
 public:
  // Ring positions and stamps count from `first_sequence`. A watchdog reports a fault if the device
  // does, or if there are jobs and no block makes any progress for `stall_timeout`.
  static absl::StatusOr<std::unique_ptr<ResidentKernel>> Create(
      backend::Backend& backend, uint32_t first_sequence, std::chrono::milliseconds stall_timeout);

  // Every block starts with an empty shelf. A failure is a fault. Returns whether the kernel runs,
  // which can be so even if another thread has just found a fault.
  bool Launch(const backend::LaunchShape& shape);

  // Writes the shelves for the next reload. Returns the blocks that must take part in it.
  resident::BlockSet Shelve(std::span<const resident::Shelf> shelves);

  // Sets the jobs' stamps and sends them. If there are several, all are lookups.
  void Submit(std::span<resident::Job> jobs);

  // Waits for the job, or for a fault. After a fault, a kernel that only hangs may yet use the
  // job's memory.
  absl::StatusOr<resident::Completion> Await(const resident::Job& job);

  // Waits for every job that has been submitted, even after a fault, unless the kernel has died.
  void AwaitAll();

  // Waits for the blocks to leave, after a stop job.
  void Join();

  // The first fault is final.
  absl::Status fault() const;

  Counters counters() const;

  // Whether the GPU has run another process since the last call. For one thread.
  bool WasPreempted();

 private:
  ResidentKernel(backend::Backend& backend, resident::Mailbox& mailbox, backend::DeviceMemory board,
                 uint32_t first_sequence);

  resident::Completion CompletionOf(uint32_t ticket) const;
  void Fail(const absl::Status& status);
  // A number that changes as the blocks work, or none if they have nothing to do.
  std::optional<uint64_t> Progress() const;
  void Watch(std::chrono::milliseconds stall_timeout, const std::stop_token& stop);

  backend::Backend& backend_;
  resident::Mailbox& mailbox_;
  backend::DeviceMemory board_;
  resident::RingWriter ring_;
  std::array<uint16_t, resident::kTickets> stamps_;  // Of each ticket's latest job.
  uint32_t cluster_size_ = 1;
  bool are_blocks_empty_ = true;  // After a launch they are, whatever the mailbox's shelves say.
  uint32_t preempted_at_ = 0;
  std::atomic<uint64_t> launches_ = 0;
  std::atomic<uint64_t> jobs_sent_ = 0;
  std::atomic<uint64_t> jobs_done_ = 0;
  std::once_flag first_fault_;
  absl::Status fault_;  // Written once, before `has_failed_`.
  std::atomic<bool> has_failed_ = false;
  std::jthread watchdog_;
};

}  // namespace lutd::engine
