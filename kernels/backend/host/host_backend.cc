#include "kernels/backend/host/host_backend.h"

#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <deque>
#include <fstream>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "common/macros.h"
#include "common/mutex.h"
#include "kernels/backend/host/host_block.h"
#include "kernels/resident/serve_loop.h"

namespace lutd::backend {
namespace {

DeviceMemory Allocate(size_t size_bytes, size_t alignment_bytes = 128) {
  const std::align_val_t alignment{alignment_bytes};
  return {static_cast<std::byte*>(operator new(size_bytes, alignment, std::nothrow)),
          [alignment](std::byte* memory) { operator delete(memory, alignment); }};
}

uint64_t PagesToBytes(uint64_t pages) { return pages * sysconf(_SC_PAGESIZE); }

class HostBackend final : public Backend {
 public:
  explicit HostBackend(const HostOptions& options) {
    LUTD_CHECK(options.blocks >= 1);
    LUTD_CHECK(options.blocks <= resident::kMaxBlocks);
    LUTD_CHECK(options.shared_bytes > sizeof(resident::BlockState));
    LUTD_CHECK(options.shared_bytes <= HostBlock::kRankStrideBytes);
    device_.backend = "host";
    device_.streams_host_memory = options.streams_host_memory;
    device_.description = std::to_string(options.blocks) + " CPU threads";
    device_.memory_bytes = PagesToBytes(sysconf(_SC_PHYS_PAGES)) / 2;
    device_.chip.table_bytes_per_block = resident::TableCapacity(options.shared_bytes);
    const uint32_t largest =
        std::min({options.max_cluster_size, options.blocks, 1U << detail::kMaxSpanLog2});
    for (uint32_t size = 1; size <= largest; size *= 2) {
      device_.chip.blocks.push_back(options.blocks / size * size);
    }
    shared_memory_ =
        Allocate(options.blocks * HostBlock::kRankStrideBytes, HostBlock::kWindowBytes);
  }

  const Device& device() const override { return device_; }

  std::error_code AllocateDevice(size_t size_bytes, DeviceMemory& memory) override {
    memory = Allocate(size_bytes);
    return {};
  }

  std::byte* AllocateMapped(size_t size_bytes) override {
    const MutexLock lock(mutex_);
    return mapped_.emplace_back(Allocate(size_bytes)).get();
  }

  void KeepFreedMemory(bool /*keep*/) override {}

  std::error_code AllocateExported(size_t /*size_bytes*/, DeviceMemory& /*memory*/,
                                   int& /*fd*/) override {
    return std::make_error_code(std::errc::not_supported);
  }

  std::error_code Pin(std::span<std::byte> /*pages*/) override { return {}; }
  void Unpin(std::byte* /*pages*/) override {}

  uint64_t MemoryInUse() override { return ResidentBytes(); }

  std::error_code Upload(std::byte* to, std::span<const std::byte> from) override {
    std::copy_n(from.begin(), from.size(), to);
    return {};
  }

  std::error_code Download(std::span<std::byte> to, const std::byte* from) override {
    std::copy_n(from, to.size(), to.begin());
    return {};
  }

  std::error_code Launch(const resident::KernelArgs& args, const LaunchShape& shape) override {
    LUTD_CHECK(threads_.empty());
    if (!shared_memory_) return std::make_error_code(std::errc::not_enough_memory);
    const uint32_t cluster_size = 1U << shape.cluster_log2;
    for (uint32_t index = 0; index < device_.chip.blocks[shape.cluster_log2]; ++index) {
      if (index % cluster_size == 0) barriers_.emplace_back(cluster_size);
      // Shared memories are grouped as for the largest cluster, so ranks count within that group.
      const HostBlock block(index, index % (1U << detail::kMaxSpanLog2), barriers_.back(), events_);
      std::byte* const shared = shared_memory_.get() + index * HostBlock::kRankStrideBytes;
      threads_.emplace_back([=] { resident::ServeLoop(block, args, shared).Run(); });
    }
    return {};
  }

  std::error_code Join() override {
    threads_.clear();
    barriers_.clear();
    return {};
  }

  void WakePoller() override { events_.blocks[resident::kPoller].Signal(); }

  void Pause(uint32_t ticket, uint64_t /*looks*/) override { events_.tickets[ticket].Wait(); }

  void WakeWaiters() override {
    for (Event& ticket : events_.tickets) ticket.Signal();
  }

  std::error_code Poll() override { return {}; }

 private:
  Events events_;
  Device device_;
  DeviceMemory shared_memory_;
  Mutex mutex_;
  std::vector<DeviceMemory> mapped_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::barrier<>> barriers_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Backend> MakeHostBackend(const HostOptions& options) {
  return std::make_unique<HostBackend>(options);
}

uint64_t ResidentBytes() {
  uint64_t virtual_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages;
  return PagesToBytes(resident_pages);
}

}  // namespace lutd::backend
