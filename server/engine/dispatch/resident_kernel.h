// The host's end of the conversation with the kernel.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/resident/mailbox.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/info.h"

namespace lutd::engine {

// The caller serialises Launch, Shelve and AwaitAll with Submit, and gives each ticket to one job
// at a time. The other methods may run beside anything.
class ResidentKernel {
 public:
  // Ring positions and stamps count from `first_sequence`.
  static absl::StatusOr<std::unique_ptr<ResidentKernel>> Create(backend::Backend& backend,
                                                                uint32_t first_sequence);

  // Every block starts with an empty shelf. A failure is a fault. Returns whether it runs, which it
  // may although another thread has just found a fault.
  bool Launch(const backend::Layout& layout);

  // Writes the shelves for the next reload. Returns the blocks that must take part in it.
  detail::BlockSet Shelve(std::span<const resident::Shelf> shelves);

  // Counts the job's crew, sets its stamp and sends it.
  void Submit(detail::Job& job);

  // Waits for a submitted job, or for a fault. A kernel that only hangs may yet use its memory.
  absl::StatusOr<detail::Completion> Await(const detail::Job& job);

  // Waits for every job that has been submitted, fault or no fault, unless the kernel has died.
  void AwaitAll();

  // Waits for the blocks to leave, after a stop job.
  void Join();

  // The first fault is final.
  absl::Status fault() const;
  void Fail(const absl::Status& status);
  // Asks the device for a fault.
  void Poll();

  // A number that changes as the blocks work, or none if they have nothing to do.
  std::optional<uint64_t> Progress() const;

  Counters counters() const;

 private:
  ResidentKernel(backend::Backend& backend, resident::Mailbox& mailbox, backend::DeviceMemory board,
                 uint32_t first_sequence);

  detail::Completion CompletionOf(uint32_t ticket) const;

  backend::Backend& backend_;
  resident::Mailbox& mailbox_;
  backend::DeviceMemory board_;
  resident::RingWriter ring_;
  std::array<uint16_t, detail::kTickets> stamps_;
  uint32_t cluster_size_ = 1;
  bool are_blocks_empty_ = true;  // Whatever the mailbox's shelves say.
  std::atomic<uint64_t> launches_ = 0;
  std::atomic<uint64_t> jobs_sent_ = 0;
  std::atomic<uint64_t> jobs_done_ = 0;
  std::once_flag first_fault_;
  absl::Status fault_;  // Written once, before `has_failed_`.
  std::atomic<bool> has_failed_ = false;
};

}  // namespace lutd::engine
