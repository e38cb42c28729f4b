#include "client/lane/mappings.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <map>
#include <system_error>
#include <utility>

#include "client/lane/late_writes.h"
#include "client/lane/locks.h"
#include "common/checks.h"
#include "common/macros.h"

namespace lutd::lane::client {
namespace {

struct Entry {
  BufferRegion start;
  uint64_t mapped_bytes;
  void* copy_for_child = MAP_FAILED;  // During a fork.
};

struct Registry {
  SharedMutex mutex;
  std::map<std::byte*, Entry, std::greater<>> by_start ABSL_GUARDED_BY(mutex);
  std::atomic<bool> was_used = false;  // Spares the lock in a process that has no buffers.
  std::atomic<uint64_t> forks = 0;
};

Registry& TheRegistry();

void* MapPrivate(void* at, uint64_t size_bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at == nullptr ? 0 : MAP_FIXED);
  return mmap(at, size_bytes, protection, flags, -1, 0);
}

// A fork would leave host buffers shared with the child. These three handlers give it copies, made
// before the fork so that nothing that the parent writes afterwards shows in them.
void BeforeFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Registry& registry = TheRegistry();
  registry.mutex.lock();
  for (auto& [memory, entry] : registry.by_start) {
    if (entry.start.is_on_device) continue;
    entry.copy_for_child = MapPrivate(nullptr, entry.mapped_bytes, PROT_READ | PROT_WRITE);
    if (entry.copy_for_child == MAP_FAILED) continue;
    std::memcpy(entry.copy_for_child, memory, entry.start.bytes_to_end);
  }
}

void AfterForkInParent() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Registry& registry = TheRegistry();
  for (const auto& [memory, entry] : registry.by_start) {
    if (entry.copy_for_child != MAP_FAILED) munmap(entry.copy_for_child, entry.mapped_bytes);
  }
  registry.mutex.unlock();
}

void AfterForkInChild() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Registry& registry = TheRegistry();
  ++registry.forks;
  for (const auto& [memory, entry] : registry.by_start) {
    if (entry.start.is_on_device) continue;
    const uint64_t size_bytes = entry.mapped_bytes;
    // If there was no memory for a copy, touching the buffer faults.
    LUTD_CHECK(entry.copy_for_child == MAP_FAILED
                   ? MapPrivate(memory, size_bytes, PROT_NONE) == memory
                   : mremap(entry.copy_for_child, size_bytes, size_bytes,
                            MREMAP_MAYMOVE | MREMAP_FIXED, memory) == memory);
  }
  // The driver gives a child no GPU memory, so those addresses too are free for other things.
  registry.by_start.clear();
  std::construct_at(&registry.mutex);  // Only the parent's thread could unlock it.
}

Registry& TheRegistry() {
  static Registry& registry = []() -> Registry& {
    Registry& made = *new Registry;  // Never freed: a static Buffer may outlive it.
    LUTD_CHECK(pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild) == 0);
    return made;
  }();
  return registry;
}

}  // namespace

uint64_t Forks() { return TheRegistry().forks; }

absl::StatusOr<Mapping> MapHostMemory(int fd, uint64_t size_bytes) {
  void* const start =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError("cannot map the daemon's memory: " +
                                        std::generic_category().message(errno));
  }
  return Mapping(static_cast<std::byte*>(start), [=](std::byte*) { munmap(start, size_bytes); });
}

Mapping Register(Mapping mapping, uint64_t mapped_bytes, const BufferRegion& start,
                 std::function<void()> on_free) {
  Registry& registry = TheRegistry();
  std::byte* const memory = mapping.get();
  {
    const UniqueLock lock(registry.mutex);
    registry.by_start.insert_or_assign(memory, Entry{start, mapped_bytes});
    registry.was_used = true;
  }
  return {memory, [&registry, mapping = std::move(mapping), on_free = std::move(on_free),
                   mapped_bytes, forks = Forks()](std::byte* freed) mutable {
            if (forks != Forks()) return;  // The parent's buffer is not the child's to release.
            {
              const UniqueLock lock(registry.mutex);
              registry.by_start.erase(freed);
            }
            ForgetLateWrites({freed, mapped_bytes});
            mapping.reset();
            on_free();
          }};
}

std::optional<BufferRegion> Locate(Bytes bytes) {
  Registry& registry = TheRegistry();
  if (bytes.empty() || !registry.was_used) return std::nullopt;
  const SharedLock lock(registry.mutex);
  const auto found = registry.by_start.lower_bound(bytes.data());
  if (found == registry.by_start.end()) return std::nullopt;
  BufferRegion where = found->second.start;
  where.address.offset =
      reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(found->first);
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
