// The engine's whole view of a device.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace lutd::resident {
struct KernelArgs;
}  // namespace lutd::resident

namespace lutd::backend {

// What placement needs to know of a device.
struct Chip {
  uint32_t table_bytes_per_block = 0;  // A multiple of `kStripeBytes`.
  // Element n is how many blocks run at once in clusters of 2^n. One element without clusters.
  std::vector<uint32_t> blocks;
  // Smaller values of `table_bytes_per_block` to launch with, rising. The rest then serves as L1.
  std::vector<uint32_t> smaller_capacities = {};
};

// The shape of a launch.
struct LaunchShape {
  uint32_t cluster_log2 = 0;
  uint32_t table_bytes_per_block = 0;

  bool operator==(const LaunchShape&) const = default;
};

struct Device {
  std::string backend;
  std::string description;
  uint64_t memory_bytes = 0;  // That tables can count on.
  Chip chip;
  // Whether a running kernel may use memory that was allocated after its launch.
  bool sees_new_memory = true;
  // Whether host memory must be pinned before the kernel can reach it.
  bool needs_pinning = false;
  // Whether large jobs in host memory are streamed, because it is as near as the device's own.
  bool streams_host_memory = false;
  // Whether processes take turns on it, so that an idle kernel is in their way.
  bool is_time_sliced = false;
  // How long one launch may last, where a display's watchdog would kill a longer one.
  std::optional<std::chrono::milliseconds> max_run_time = std::nullopt;
  uint64_t export_unit_bytes = 0;  // 0 if it exports no memory.
  std::string uuid = {};           // By which other processes find it.
};

// Freeing it never waits for the kernel. Must not outlive its back end.
using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// Launch and Join alternate. Unpin and the destructor must come while no kernel runs. Any thread
// may call the rest at any time, and none of it waits for the kernel to end.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Device& device() const = 0;

  // Both give memory aligned to 128 bytes, or null if there is too little; an error is a fault of
  // the device. Mapped memory is host memory that the kernel sees at the same address. It lasts as
  // long as the back end, because freeing it would wait for the kernel.
  virtual std::error_code AllocateDevice(size_t size_bytes, DeviceMemory& memory) = 0;
  virtual std::byte* AllocateMapped(size_t size_bytes) = 0;
  // Whether all freed device memory is kept for later allocations, rather than only a little.
  virtual void KeepFreedMemory(bool keep) = 0;

  // Device memory, with its old contents, that another process can map through `fd`. The caller
  // closes that. An error here or in Pin is no fault.
  virtual std::error_code AllocateExported(size_t size_bytes, DeviceMemory& memory, int& fd) = 0;

  // Lets the kernel reach whole pages of host memory, at the same address.
  virtual std::error_code Pin(std::span<std::byte> pages) = 0;
  virtual void Unpin(std::byte* pages) = 0;

  // The memory in use on the device, as its driver or the operating system sees it.
  virtual uint64_t MemoryInUse() = 0;

  // Both return once the bytes have arrived.
  virtual std::error_code Upload(std::byte* to, std::span<const std::byte> from) = 0;
  virtual std::error_code Download(std::span<std::byte> to, const std::byte* from) = 0;

  // Starts the serve loop on `chip.blocks[shape.cluster_log2]` blocks.
  virtual std::error_code Launch(const resident::KernelArgs& args, const LaunchShape& shape) = 0;
  // Waits for the blocks to leave, as a stop job makes them. Returns at once if they have.
  virtual std::error_code Join() = 0;

  // To be called after a push to the ring.
  virtual void WakePoller() = 0;
  // Spins, yields or sleeps between two looks at a ticket's completion word. `looks` counts them.
  virtual void Pause(uint32_t ticket, uint64_t looks) = 0;
  // Cuts short every ticket's pause, or its next one.
  virtual void WakeWaiters() = 0;
  // Fails if the kernel has died.
  virtual std::error_code Poll() = 0;
};

}  // namespace lutd::backend
