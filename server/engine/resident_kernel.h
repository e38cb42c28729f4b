// The host's end of the conversation with the kernel.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/mailbox.h"
#include "lutd/detail/job.h"
#include "lutd/info.h"

namespace lutd {

// The caller serialises Launch with Submit and with Shelve, and gives each ticket to one job at a
// time. Await and counters may run beside anything.
class ResidentKernel {
 public:
  // Ring positions and stamps count from `first_sequence`.
  static absl::StatusOr<std::unique_ptr<ResidentKernel>> Create(Backend& backend,
                                                                uint32_t first_sequence);

  // Every block starts with an empty shelf.
  absl::Status Launch(const Layout& layout);

  // Writes the shelves for the next reload. Returns the blocks that must take part in it.
  BlockSet Shelve(std::span<const Shelf> shelves);

  // Counts the job's crew, sets its stamp and sends it.
  void Submit(Job& job);

  // Waits for a submitted job. After an error the kernel is dead and touches no memory.
  absl::StatusOr<Completion> Await(const Job& job);

  Counters counters() const;

 private:
  ResidentKernel(Backend& backend, Mailbox& mailbox, DeviceMemory board, uint32_t first_sequence);

  Backend& backend_;
  Mailbox& mailbox_;
  DeviceMemory board_;
  RingWriter ring_;
  std::array<uint16_t, kTickets> stamps_;
  uint32_t cluster_size_ = 1;
  std::atomic<uint64_t> launches_ = 0;
};

}  // namespace lutd
