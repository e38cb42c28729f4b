#include "client/lane/late_writes.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "client/transport.h"
#include "common/macros.h"
#include "common/mutex.h"

namespace lutd::lane::client {
namespace {

struct LateWrite {
  bool IsOver() const { return !link || link->is_hung_up(); }

  Bytes bytes;
  std::shared_ptr<const Link> link;  // Null once the write is known to be over.
};

struct LateWrites {
  Mutex mutex;
  std::vector<LateWrite> all ABSL_GUARDED_BY(mutex);
};

// Spares the lock in a process that has had no such timeout.
std::atomic<bool> has_had_late_write = false;

LateWrites& TheLateWrites() {
  static LateWrites& writes = []() -> LateWrites& {
    // The child of a fork starts with none, since its buffers are private copies.
    const auto start_anew = [] { std::construct_at(&TheLateWrites()); };
    LUTD_CHECK(pthread_atfork(nullptr, nullptr, start_anew) == 0);
    return *new LateWrites;  // Never freed: a static Buffer may outlive it.
  }();
  return writes;
}

// Forgets the writes to `bytes` that are over, and returns the link of one that is left, or null.
std::shared_ptr<const Link> FindWriter(Bytes bytes) {
  LateWrites& writes = TheLateWrites();
  const auto overlaps = [&](const LateWrite& write) { return Overlap(write.bytes, bytes); };
  const MutexLock lock(writes.mutex);
  std::erase_if(writes.all,
                [&](const LateWrite& write) { return overlaps(write) && write.IsOver(); });
  const auto left = std::ranges::find_if(writes.all, overlaps);
  return left == writes.all.end() ? nullptr : left->link;
}

}  // namespace

void ExpectLateWrite(Bytes bytes, std::shared_ptr<const Link> link) {
  LateWrites& writes = TheLateWrites();
  const MutexLock lock(writes.mutex);
  for (LateWrite& earlier : writes.all) {
    if (earlier.IsOver()) earlier.link.reset();  // So that sockets do not pile up.
  }
  writes.all.push_back({bytes, std::move(link)});
  has_had_late_write = true;
}

absl::StatusOr<bool> HasLateWrite(Bytes bytes, Link::Clock::time_point waiting_since) {
  const std::shared_ptr<const Link> writer = has_had_late_write ? FindWriter(bytes) : nullptr;
  if (writer) LUTD_RETURN_IF_ERROR(writer->CheckPeer(waiting_since));
  return writer != nullptr;
}

absl::Status AwaitLateWrites(Bytes bytes, Link::Deadline deadline) {
  if (!has_had_late_write) return absl::OkStatus();
  for (const Link::Clock::time_point since = Link::Clock::now();;) {
    LUTD_ASSIGN_OR_RETURN(const bool has_write, HasLateWrite(bytes, since));
    if (!has_write) return absl::OkStatus();
    if (Link::Clock::now() >= deadline) {
      return absl::DeadlineExceededError(
          "the daemon has not finished a lookup that timed out, and may still write to `out`");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

absl::Status CheckNoLateWrite(Bytes bytes) {
  if (!has_had_late_write) return absl::OkStatus();
  LateWrites& writes = TheLateWrites();
  const MutexLock lock(writes.mutex);
  for (const LateWrite& write : writes.all) {
    if (!Overlap(write.bytes, bytes)) continue;
    return absl::FailedPreconditionError(
        "an input was `out` of a lookup that timed out, so the daemon may have overwritten it; "
        "repeat that lookup, or make a new buffer");
  }
  return absl::OkStatus();
}

void ForgetLateWrites(Bytes bytes) {
  if (!has_had_late_write) return;
  LateWrites& writes = TheLateWrites();
  const MutexLock lock(writes.mutex);
  std::erase_if(writes.all, [&](const LateWrite& write) { return Overlap(write.bytes, bytes); });
}

}  // namespace lutd::lane::client
