#include "client/lane/mappings.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <map>
#include <system_error>
#include <utility>

#include "client/lane/locks.h"
#include "common/checks.h"

namespace lutd::lane::client {
namespace {

struct Registry {
  SharedMutex mutex;
  std::map<uintptr_t, BufferRegion, std::greater<>> by_start ABSL_GUARDED_BY(mutex);
  std::atomic<bool> was_used = false;  // Spares the lock in a process that has no buffers.
};

Registry& TheRegistry() {
  static Registry& registry = *new Registry;  // Never freed: a static Buffer may outlive it.
  return registry;
}

}  // namespace

absl::StatusOr<Mapping> MapHostMemory(int fd, uint64_t size_bytes) {
  void* const start =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError("cannot map the daemon's memory: " +
                                        std::generic_category().message(errno));
  }
  return Mapping(static_cast<std::byte*>(start), [=](std::byte*) { munmap(start, size_bytes); });
}

Mapping Register(Mapping mapping, const BufferRegion& start, std::function<void()> on_free) {
  Registry& registry = TheRegistry();
  std::byte* const memory = mapping.get();
  {
    const UniqueLock lock(registry.mutex);
    registry.by_start[reinterpret_cast<uintptr_t>(memory)] = start;
    registry.was_used = true;
  }
  return {memory, [&registry, mapping = std::move(mapping),
                   on_free = std::move(on_free)](std::byte* freed) mutable {
            {
              const UniqueLock lock(registry.mutex);
              registry.by_start.erase(reinterpret_cast<uintptr_t>(freed));
            }
            mapping.reset();
            on_free();
          }};
}

std::optional<BufferRegion> Locate(Bytes bytes) {
  Registry& registry = TheRegistry();
  if (bytes.empty() || !registry.was_used) return std::nullopt;
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const SharedLock lock(registry.mutex);
  const auto found = registry.by_start.lower_bound(address);
  if (found == registry.by_start.end()) return std::nullopt;
  BufferRegion where = found->second;
  where.address.offset = address - found->first;
  if (where.address.offset >= where.bytes_to_end) return std::nullopt;
  where.bytes_to_end -= where.address.offset;
  return where;
}

absl::Status CheckOnHost(Bytes bytes) {
  const std::optional<BufferRegion> where = Locate(bytes);
  if (!where || !where->is_on_device) return absl::OkStatus();
  return Invalid(
      "GPU memory can hold only indices, weights, points and results, and only for the client "
      "that made it, until its daemon stops");
}

}  // namespace lutd::lane::client
