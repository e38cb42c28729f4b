// What local tables need of a GPU. It is a library apart, so that nothing else needs CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "lutd/detail/launch/local_work.h"
#include "lutd/stream_options.h"

namespace lutd::local {

// It is freed once its last owner has let go, and every stream and graph that used it is done.
// Letting go calls nothing of CUDA's, and so is safe at any moment.
struct GpuMemory {
  std::byte* data;
  uint64_t size_bytes;
};

// One device, through its primary context, which the frameworks use too. It lasts as long as the
// process, and is thread-safe. No call waits for a stream other than the one that it is given, or
// disturbs another's capture.
//
// A call that fails throws std::runtime_error.
class Gpu {
 public:
  using Memory = std::shared_ptr<GpuMemory>;

  virtual Memory Allocate(uint64_t size_bytes) = 0;  // Of zeros. Null if there is no room.
  // Between any kinds of memory. It is done on return.
  virtual void Copy(std::span<std::byte> to, const std::byte* from) = 0;

  // Waits for the stream.
  virtual void Download(std::span<std::byte> to, const std::byte* from, CudaStream stream) = 0;
  // Queues a copy that comes after all lookups in `to` so far, and before all later ones. Those of
  // a graph are ordered only if it runs on this stream.
  virtual void Overwrite(const Memory& to, const Memory& from, CudaStream stream) = 0;
  // Makes what is next queued on `later` wait for what has been queued on `earlier`.
  virtual void Order(CudaStream earlier, CudaStream later) = 0;
  virtual bool IsIdle(CudaStream stream) = 0;
  virtual bool IsCapturing(CudaStream stream) = 0;

  // Starts lookups in these tables, each of which has work to do. Returns as RunChecked does.
  virtual uint64_t Run(std::span<detail::KeyedWork> works, std::span<const Memory> tables,
                       const StreamOptions& options) = 0;

 protected:
  ~Gpu() = default;
};

}  // namespace lutd::local
