#include "server/engine/dispatch/resident_kernel.h"

#include <functional>
#include <new>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/threads.h"

namespace lutd::engine {

absl::StatusOr<std::unique_ptr<ResidentKernel>> ResidentKernel::Create(
    backend::Backend& backend, uint32_t first_sequence, std::chrono::milliseconds stall_timeout) {
  std::byte* const mailbox = backend.AllocateMapped(sizeof(resident::Mailbox));
  backend::DeviceMemory board;
  LUTD_RETURN_IF_ERROR(DeviceStatus(backend.AllocateDevice(sizeof(resident::Board), board)));
  if (mailbox == nullptr || !board) {
    return absl::ResourceExhaustedError("no memory for the kernel's queues");
  }
  const std::vector<std::byte> empty_board(sizeof(resident::Board));
  LUTD_RETURN_IF_ERROR(DeviceStatus(backend.Upload(board.get(), empty_board)));
  std::unique_ptr<ResidentKernel> kernel(new ResidentKernel(
      backend, *new (mailbox) resident::Mailbox{}, std::move(board), first_sequence));
  kernel->watchdog_ =
      std::jthread(std::bind_front(&ResidentKernel::Watch, kernel.get(), stall_timeout));
  return kernel;
}

ResidentKernel::ResidentKernel(backend::Backend& backend, resident::Mailbox& mailbox,
                               backend::DeviceMemory board, uint32_t first_sequence)
    : backend_(backend),
      mailbox_(mailbox),
      board_(std::move(board)),
      ring_(mailbox.ring, first_sequence) {
  const auto stamp = static_cast<uint16_t>(first_sequence);
  stamps_.fill(stamp);
  mailbox_.completions.fill({resident::Completion(stamp, resident::kNoBadIndex).word()});
}

bool ResidentKernel::Launch(const backend::LaunchShape& shape) {
  const resident::KernelArgs args{&mailbox_, reinterpret_cast<resident::Board*>(board_.get()),
                                  ring_.position()};
  are_blocks_empty_ = true;
  cluster_size_ = 1U << shape.cluster_log2;
  const std::error_code error = backend_.Launch(args, shape);
  Fail(DeviceStatus(error));
  if (!error) ++launches_;
  return !error;
}

resident::BlockSet ResidentKernel::Shelve(std::span<const resident::Shelf> shelves) {
  resident::BlockSet blocks;
  for (uint32_t block = 0; block < shelves.size(); ++block) {
    const bool differs = mailbox_.shelves[block] != shelves[block];
    if (differs) mailbox_.shelves[block] = shelves[block];
    if (are_blocks_empty_ ? shelves[block].size != 0 : differs) {
      blocks.Add(block / cluster_size_ * cluster_size_, cluster_size_);
    }
  }
  are_blocks_empty_ = false;
  return blocks;
}

void ResidentKernel::Submit(std::span<resident::Job> jobs) {
  jobs.front().followers = jobs.size() - 1;
  for (resident::Job& job : jobs) {
    // The poller posts all of several jobs, so it runs none of them in its own quick way.
    if (jobs.size() > 1) job.early_bytes = job.parcel_words = 0;
    job.stamp = ++stamps_[job.ticket];
    ring_.Push(job);
  }
  backend_.WakePoller();
  jobs_sent_ += jobs.size();
}

absl::StatusOr<resident::Completion> ResidentKernel::Await(const resident::Job& job) {
  resident::Parcel& parcel = mailbox_.parcels[job.ticket];
  bool has_result = job.parcel_words == 0;
  for (uint64_t looks = 0;; ++looks) {
    const resident::Completion completion = CompletionOf(job.ticket);
    has_result = has_result || parcel.TryTake(job.lookup.output, job.parcel_words);
    if (has_result && completion.stamp() == job.stamp) {
      ++jobs_done_;
      return completion;
    }
    LUTD_RETURN_IF_ERROR(fault());
    backend_.Pause(job.ticket, looks);
  }
}

void ResidentKernel::AwaitAll() {
  backend_.WakePoller();
  for (uint32_t ticket = 0; ticket < resident::kTickets; ++ticket) {
    for (uint64_t looks = 0; CompletionOf(ticket).stamp() != stamps_[ticket]; ++looks) {
      if (backend_.Poll()) return;
      backend_.Pause(ticket, looks);
    }
  }
}

resident::Completion ResidentKernel::CompletionOf(uint32_t ticket) const {
  // Acquire: pairs with the release in ServeLoop::Complete.
  return resident::Completion(
      std::atomic_ref(mailbox_.completions[ticket].word).load(std::memory_order_acquire));
}

void ResidentKernel::Join() { Fail(DeviceStatus(backend_.Join())); }

absl::Status ResidentKernel::fault() const { return has_failed_ ? fault_ : absl::OkStatus(); }

void ResidentKernel::Fail(const absl::Status& status) {
  if (status.ok()) return;
  std::call_once(first_fault_, [&] { fault_ = status; });
  has_failed_ = true;
  backend_.WakeWaiters();
}

// It counts its own ticks and reads no clock, so a pause of the whole process is no stall.
void ResidentKernel::Watch(std::chrono::milliseconds stall_timeout, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kTick{50};
  std::optional<uint64_t> last;
  for (int ticks = 0; SleepFor(kTick, stop);) {
    Fail(DeviceStatus(backend_.Poll()));
    const std::optional<uint64_t> progress = Progress();
    ticks = std::exchange(last, progress) == progress && progress ? ticks + 1 : 0;
    if (ticks * kTick <= stall_timeout) continue;
    Fail(MakeError(ErrorReason::kDeviceFailed, "the device failed: no progress for ",
                   stall_timeout.count(), " ms"));
  }
}

std::optional<uint64_t> ResidentKernel::Progress() const {
  uint64_t sum = jobs_done_;
  if (sum == jobs_sent_) return std::nullopt;
  for (resident::Mailbox::BlockCounters& block : mailbox_.counters) {
    for (uint64_t& count : block.counts) {
      sum += std::atomic_ref(count).load(std::memory_order_relaxed);
    }
  }
  return sum;
}

bool ResidentKernel::WasPreempted() {
  const uint32_t time = std::atomic_ref(mailbox_.preempted_at).load(std::memory_order_relaxed);
  return std::exchange(preempted_at_, time) != time;
}

Counters ResidentKernel::counters() const {
  const auto total = [this](resident::Counter counter) {
    uint64_t sum = 0;
    for (resident::Mailbox::BlockCounters& block : mailbox_.counters) {
      sum += std::atomic_ref(block.counts[counter]).load(std::memory_order_relaxed);
    }
    return sum;
  };
  return {.kernel_launches = launches_,
          .on_chip_loads = total(resident::kOnChipLoads),
          .lookups_per_sm = total(resident::kLookupsPerSm),
          .lookups_cluster = total(resident::kLookupsCluster),
          .lookups_device_memory = total(resident::kLookupsDeviceMemory),
          .lookups_split = total(resident::kLookupsSplit)};
}

}  // namespace lutd::engine
