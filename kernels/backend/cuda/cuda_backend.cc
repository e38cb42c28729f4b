#include "kernels/backend/cuda/cuda_backend.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "common/mutex.h"
#include "common/sizes.h"
#include "common/threads.h"
#include "kernels/backend/cuda/exported_memory.h"
#include "kernels/resident/block_state.h"
#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/launch/launch_config.h"

namespace lutd::backend {
namespace {

using MemoryPool =
    std::unique_ptr<std::remove_pointer_t<cudaMemPool_t>, detail::CudaDeleter<cudaMemPoolDestroy>>;

// Tables pass through a pinned buffer of this size. A copy from pageable memory might need an SM,
// and the resident kernel leaves none free.
constexpr size_t kBounceBytes = 4 * kMiB;

// Freed memory that the pool keeps, so that a steady run of swaps asks the driver for none.
constexpr uint64_t kPoolSlackBytes = 256 * kMiB;

// A waiting thread spins for about as long as a small job takes under load, yields for about as
// long as the largest takes, and then sleeps.
constexpr uint64_t kSpinningLooks = 1024;
constexpr uint64_t kYieldingLooks = 16384;
constexpr std::chrono::microseconds kSleep{100};

// A display's watchdog kills a kernel after two seconds or more. Ending a launch this early leaves
// time for the jobs in flight to finish.
constexpr std::chrono::milliseconds kRunTimeUnderWatchdog{500};

// Some of the sizes at which an SM can divide its memory between shared memory and L1. A change
// takes a new launch, so there are few.
constexpr std::array<uint32_t, 4> kCarveOutBytes = {32 * kKiB, 100 * kKiB, 164 * kKiB, 196 * kKiB};

// compute-sanitizer checks a kernel against the allocations that there were at its launch, and
// would take every read of a later table for a stray one.
bool IsUnderSanitizer() { return std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr; }

const void* KernelFor(uint32_t cluster_log2) {
  return cluster_log2 == 0 ? PerSmKernel() : ClusterKernel();
}

// A cooperative launch, which guarantees that all blocks run at once. They wait for each other.
detail::LaunchConfig ResidentLaunch(uint32_t blocks, uint32_t cluster_log2, uint32_t shared_bytes,
                                    cudaStream_t stream) {
  return {blocks, detail::kThreadsPerBlock, cluster_log2, shared_bytes,
          stream, /*is_cooperative=*/true};
}

// The current device is a property of each thread, so every method that needs it sets it.
class CudaBackend final : public Backend {
 public:
  std::error_code Open(const CudaOptions& options, const cudaDeviceProp& properties) {
    ordinal_ = options.device;
    LUTD_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
    LUTD_RETURN_IF_CUDA_ERROR(detail::CreateStream(kernel_stream_));
    LUTD_RETURN_IF_CUDA_ERROR(detail::CreateStream(copy_stream_));
    if (const std::error_code error = CreatePool()) return error;
    if (const std::error_code error = MeasureChip(options, properties)) return error;
    const MutexLock lock(mutex_);
    bounce_ = detail::AllocatePinned(kBounceBytes);
    if (!bounce_) return std::make_error_code(std::errc::not_enough_memory);

    size_t free_bytes = 0;
    size_t total_bytes = 0;
    cudaFuncAttributes kernel{};
    LUTD_RETURN_IF_CUDA_ERROR(cudaMemGetInfo(&free_bytes, &total_bytes));
    LUTD_RETURN_IF_CUDA_ERROR(cudaFuncGetAttributes(&kernel, PerSmKernel()));
    device_.backend = "cuda";
    device_.memory_bytes = free_bytes / 4 * 3;
    device_.description = std::string(properties.name) + " (sm_" +
                          std::to_string(properties.major * 10 + properties.minor) +
                          ", code from compute_" + std::to_string(kernel.ptxVersion) + ")";
    device_.needs_pinning = true;
    device_.is_time_sliced = !IsUnderSanitizer();  // Which itself holds the kernel up.
    device_.export_unit_bytes = ExportUnitBytes(ordinal_);
    device_.uuid = UuidOf(ordinal_);
    int has_watchdog = 0;
    cudaDeviceGetAttribute(&has_watchdog, cudaDevAttrKernelExecTimeout, ordinal_);
    if (has_watchdog != 0 || options.simulates_watchdog)
      device_.max_run_time = kRunTimeUnderWatchdog;
    if (IsUnderSanitizer()) {
      device_.sees_new_memory = false;
      device_.description += " under compute-sanitizer";
    }
    return {};
  }

  const Device& device() const override { return device_; }

  // cudaFree would wait for the kernel. Its stream-ordered form does not.
  std::error_code AllocateDevice(size_t size_bytes, DeviceMemory& memory) override {
    LUTD_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
    void* start = nullptr;
    const cudaError_t error =
        cudaMallocFromPoolAsync(&start, size_bytes, pool_.get(), copy_stream_.get());
    const auto release = [this](std::byte* unused) {
      cudaSetDevice(ordinal_);
      cudaFreeAsync(unused, copy_stream_.get());
      cudaStreamSynchronize(copy_stream_.get());  // Lets the pool shrink.
    };
    memory = {error == cudaSuccess ? static_cast<std::byte*>(start) : nullptr, release};
    return detail::ToErrorCode(error == cudaErrorMemoryAllocation ? cudaSuccess : error);
  }

  std::byte* AllocateMapped(size_t size_bytes) override {
    const MutexLock lock(mutex_);
    if (cudaSetDevice(ordinal_) != cudaSuccess) return nullptr;
    return mapped_.emplace_back(detail::AllocatePinned(size_bytes)).get();
  }

  void KeepFreedMemory(bool keep) override {
    cudaSetDevice(ordinal_);
    SetPoolSlack(keep ? UINT64_MAX : kPoolSlackBytes);
    cudaStreamSynchronize(copy_stream_.get());  // Lets the pool shrink.
  }

  std::error_code AllocateExported(size_t size_bytes, DeviceMemory& memory, int& fd) override {
    return ExportMemory(ordinal_, size_bytes, memory, fd);
  }

  std::error_code Pin(std::span<std::byte> pages) override {
    int keeps_address = 0;
    cudaDeviceGetAttribute(&keeps_address, cudaDevAttrCanUseHostPointerForRegisteredMem, ordinal_);
    if (keeps_address == 0) return std::make_error_code(std::errc::not_supported);
    LUTD_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
    return detail::ToErrorCode(
        cudaHostRegister(pages.data(), pages.size(), cudaHostRegisterMapped));
  }

  void Unpin(std::byte* pages) override {
    cudaSetDevice(ordinal_);
    cudaHostUnregister(pages);
  }

  uint64_t MemoryInUse() override {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    cudaSetDevice(ordinal_);
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return total_bytes - free_bytes;
  }

  std::error_code Upload(std::byte* to, std::span<const std::byte> from) override {
    for (size_t done = 0; done < from.size(); done += kBounceBytes) {
      const size_t size = std::min(kBounceBytes, from.size() - done);
      const MutexLock lock(mutex_);
      std::copy_n(from.data() + done, size, bounce_.get());
      if (const std::error_code error = Copy(to + done, bounce_.get(), size)) return error;
    }
    return {};
  }

  std::error_code Download(std::span<std::byte> to, const std::byte* from) override {
    for (size_t done = 0; done < to.size(); done += kBounceBytes) {
      const size_t size = std::min(kBounceBytes, to.size() - done);
      const MutexLock lock(mutex_);
      if (const std::error_code error = Copy(bounce_.get(), from + done, size)) return error;
      std::copy_n(bounce_.get(), size, to.data() + done);
    }
    return {};
  }

  std::error_code Launch(const resident::KernelArgs& args, const LaunchShape& shape) override {
    const uint32_t cluster_log2 = shape.cluster_log2;
    const detail::LaunchConfig config = ResidentLaunch(
        device_.chip.blocks[cluster_log2], cluster_log2,
        sizeof(resident::BlockState) + shape.table_bytes_per_block, kernel_stream_.get());
    resident::KernelArgs copy = args;
    void* parameter = &copy;
    LUTD_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
    const MutexLock lock(launch_mutex_);
    return detail::ToErrorCode(
        cudaLaunchKernelExC(config.get(), KernelFor(cluster_log2), &parameter));
  }

  std::error_code Join() override {
    return detail::ToErrorCode(cudaStreamSynchronize(kernel_stream_.get()));
  }

  void WakePoller() override {}

  void Pause(uint32_t /*ticket*/, uint64_t looks) override {
    if (looks < kSpinningLooks) {
      RelaxCpu();
    } else if (looks < kYieldingLooks) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kSleep);
    }
  }

  void WakeWaiters() override {}

  std::error_code Poll() override {
    LUTD_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
    const MutexLock lock(launch_mutex_);
    const cudaError_t state = cudaStreamQuery(kernel_stream_.get());
    return detail::ToErrorCode(state == cudaErrorNotReady ? cudaSuccess : state);
  }

 private:
  std::error_code CreatePool() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, ordinal_};
    cudaMemPool_t pool = nullptr;
    LUTD_RETURN_IF_CUDA_ERROR(cudaMemPoolCreate(&pool, &properties));
    pool_.reset(pool);
    return detail::ToErrorCode(SetPoolSlack(kPoolSlackBytes));
  }

  cudaError_t SetPoolSlack(uint64_t slack_bytes) {
    return cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &slack_bytes);
  }

  // Setting the kernels' attributes also loads their code now. If that were left until the first
  // launch, loading one kernel could wait for ever for the other to end.
  std::error_code MeasureChip(const CudaOptions& options, const cudaDeviceProp& properties) {
    const uint32_t shared_bytes =
        std::min<size_t>(properties.sharedMemPerBlockOptin, options.max_shared_bytes);
    const auto allow_shared_memory = [&](const void* kernel) {
      return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  static_cast<int>(shared_bytes));
    };
    Chip& chip = device_.chip;
    chip.table_bytes_per_block = resident::TableCapacity(shared_bytes);
    for (const uint32_t carve_out : kCarveOutBytes) {
      const uint32_t bytes = carve_out - properties.reservedSharedMemPerBlock;
      if (bytes < shared_bytes) chip.smaller_capacities.push_back(resident::TableCapacity(bytes));
    }
    chip.blocks = {std::min<uint32_t>(properties.multiProcessorCount, resident::kMaxBlocks)};
    LUTD_RETURN_IF_CUDA_ERROR(allow_shared_memory(PerSmKernel()));
    if (properties.clusterLaunch == 0 || options.max_cluster_size == 1) return {};

    LUTD_RETURN_IF_CUDA_ERROR(allow_shared_memory(ClusterKernel()));
    LUTD_RETURN_IF_CUDA_ERROR(
        cudaFuncSetAttribute(ClusterKernel(), cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    for (uint32_t log2 = 1; log2 <= detail::kMaxSpanLog2 && 1U << log2 <= options.max_cluster_size;
         ++log2) {
      const detail::LaunchConfig config =
          ResidentLaunch(1U << log2, log2, shared_bytes, kernel_stream_.get());
      const uint32_t clusters = config.ClustersAtOnce(ClusterKernel());
      if (clusters == 0) break;
      chip.blocks.push_back(std::min(clusters, chip.blocks[0] >> log2) << log2);
    }
    return {};
  }

  std::error_code Copy(void* to, const void* from, size_t size_bytes) {
    LUTD_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
    LUTD_RETURN_IF_CUDA_ERROR(
        cudaMemcpyAsync(to, from, size_bytes, cudaMemcpyDefault, copy_stream_.get()));
    return detail::ToErrorCode(cudaStreamSynchronize(copy_stream_.get()));
  }

  int ordinal_ = 0;
  Device device_;
  detail::Stream kernel_stream_;
  detail::Stream copy_stream_;
  MemoryPool pool_;
  // Keeps a launch out of a query. compute-sanitizer waits for a stream that a query found idle,
  // and so would wait for ever for a kernel that had started in between.
  Mutex launch_mutex_;
  Mutex mutex_;
  detail::PinnedMemory bounce_ ABSL_GUARDED_BY(mutex_);
  std::vector<detail::PinnedMemory> mapped_ ABSL_GUARDED_BY(mutex_);
};

bool HasDriver() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess && version != 0;
}

// Why lutd cannot use the GPU; empty if it can.
std::string FindObstacle(int ordinal, cudaDeviceProp& properties) {
  if (!HasDriver()) return "no NVIDIA driver is installed";
  const std::string gpu = "GPU " + std::to_string(ordinal);
  if (const std::error_code error =
          detail::ToErrorCode(cudaGetDeviceProperties(&properties, ordinal))) {
    return gpu + ": " + error.message();
  }
  if (properties.major * 10 + properties.minor < 75) return gpu + " is older than sm_75";
  if (properties.cooperativeLaunch == 0) return gpu + " cannot launch cooperative kernels";
  if (properties.memoryPoolsSupported == 0) {
    return gpu + " has no memory pools, which lutd needs to free tables while its kernel runs; " +
           "a vGPU has them only with unified memory enabled";
  }
  return {};
}

}  // namespace

bool DriverSeesGpu() {
  int count = 0;
  return HasDriver() && cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

std::unique_ptr<Backend> MakeCudaBackend(const CudaOptions& options, std::string& why_not) {
  cudaDeviceProp properties{};
  why_not = FindObstacle(options.device, properties);
  if (!why_not.empty()) return nullptr;
  auto backend = std::make_unique<CudaBackend>();
  if (const std::error_code error = backend->Open(options, properties)) {
    why_not = std::string(properties.name) + ": " + error.message();
    return nullptr;
  }
  return backend;
}

}  // namespace lutd::backend
