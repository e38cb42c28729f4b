#include "kernels/local/gpu.h"

#include <cstdlib>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#include "kernels/local/cuda/context.h"
#include "kernels/local/cuda/kernels.h"
#include "kernels/local/cuda/memory.h"
#include "lutd/open_gpu.h"

namespace lutd::local::cuda {
namespace {

using detail::ThrowIfError;

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int ordinal) : context_(ordinal) {
    const auto scope = context_.Enter();
    LoadKernels();
    ThrowIfError(detail::CreateStream(stream_));
    pool_ = std::make_unique<MemoryPool>(context_, ordinal, stream_.get());
  }

  Memory Allocate(uint64_t size_bytes) override {
    const auto scope = context_.Enter();
    Memory memory = pool_->Allocate(size_bytes);
    if (!memory) return nullptr;
    ThrowIfError(cudaMemsetAsync(memory->data, 0, size_bytes, stream_.get()));
    ThrowIfError(cudaStreamSynchronize(stream_.get()));
    return memory;
  }

  void Copy(std::span<std::byte> to, const std::byte* from) override {
    Download(to, from, stream_.get());
  }

  void Download(std::span<std::byte> to, const std::byte* from, CudaStream stream) override {
    const auto scope = context_.Enter();
    ThrowIfError(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDefault, stream));
    ThrowIfError(cudaStreamSynchronize(stream));
  }

  void Overwrite(const Memory& to, const Memory& from, CudaStream stream) override {
    const auto scope = context_.Enter();
    if (detail::IsCapturing(stream)) throw std::runtime_error("a refresh cannot be captured");
    TrackedMemory::Of(to).BeforeWrite(stream);
    ThrowIfError(cudaMemcpyAsync(to->data, from->data, to->size_bytes, cudaMemcpyDefault, stream));
    const Mark done = Mark::Now(stream);
    TrackedMemory::Of(from).AfterRead(done);
    TrackedMemory::Of(to).AfterWrite(done);
  }

  void Order(CudaStream earlier, CudaStream later) override {
    const auto scope = context_.Enter();
    ThrowIfError(cudaStreamWaitEvent(later, Mark::Now(earlier).event->get()));
  }

  bool IsIdle(CudaStream stream) override {
    const auto scope = context_.Enter();
    return cudaStreamQuery(stream) == cudaSuccess;
  }

  bool IsCapturing(CudaStream stream) override {
    const auto scope = context_.Enter();
    return detail::IsCapturing(stream);
  }

  uint64_t Run(std::span<detail::KeyedWork> works, std::span<const Memory> tables,
               const StreamOptions& options) override {
    const auto scope = context_.Enter();
    if (detail::IsCapturing(options.stream)) {
      TrackedMemory::GiveToGraph(tables, options.stream);
      return RunKernels(works, options);
    }
    for (const Memory& table : tables) TrackedMemory::Of(table).BeforeRead(options.stream);
    const auto mark = [&] {
      const Mark done = Mark::Now(options.stream);
      for (const Memory& table : tables) TrackedMemory::Of(table).AfterRead(done);
    };
    try {
      const uint64_t report = RunKernels(works, options);
      mark();
      return report;
    } catch (const std::runtime_error&) {
      mark();  // Some kernels may have been queued.
      throw;
    }
  }

  void Stop() { pool_->Stop(); }

 private:
  const Context context_;
  detail::Stream stream_;
  std::unique_ptr<MemoryPool> pool_;
};

Gpu& Open(int ordinal) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, CudaGpu>;  // Tables may outlast static objects.
  CheckNotForked();
  const std::lock_guard lock(mutex);
  const auto [gpu, is_new] = gpus.try_emplace(ordinal, ordinal);
  // It runs before the handler with which CUDA ends, since that was registered first.
  const auto stop_all = [] {
    for (auto& [unused, each] : gpus) each.Stop();
  };
  if (is_new && std::atexit(stop_all) != 0) throw std::bad_alloc();
  return gpu->second;
}

}  // namespace
}  // namespace lutd::local::cuda

lutd::local::Gpu* LutdOpenGpu(int ordinal, const char** why_not) try {
  return &lutd::local::cuda::Open(ordinal);
} catch (const std::exception& error) {
  thread_local std::string reason;
  reason = error.what();
  *why_not = reason.c_str() + (reason.starts_with("lutd: ") ? std::strlen("lutd: ") : 0);
  return nullptr;
}
