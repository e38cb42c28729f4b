// The daemon without its network: keeps tables on a device, and serves lookups from them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "common/sizes.h"
#include "kernels/backend/backend.h"
#include "lutd/info.h"
#include "lutd/lookup.h"
#include "server/engine/caller.h"
#include "server/engine/catalog/catalog.h"
#include "server/engine/catalog/change_log.h"
#include "server/engine/catalog/loader.h"
#include "server/engine/catalog/recent_catalogs.h"
#include "server/engine/catalog/store_follower.h"
#include "server/engine/catalog/store_tidier.h"
#include "server/engine/catalog/transaction.h"
#include "server/engine/catalog/version.h"
#include "server/engine/catalog/watch.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/dispatch/request.h"
#include "server/engine/lookup_spec.h"
#include "server/engine/memory/arena.h"
#include "server/engine/memory/device_arena.h"
#include "server/engine/memory/master_copier.h"
#include "server/engine/memory/segments.h"
#include "server/engine/placement/placer.h"
#include "server/store/store.h"

namespace lutd::engine {

struct EngineOptions {
  std::optional<uint64_t> max_table_bytes = std::nullopt;  // By default, what the device offers.
  uint64_t max_inflight_bytes = 256 * kMiB;
  uint64_t max_read_bytes = 4 * kGiB;  // From tables, by one request.
  std::chrono::milliseconds retain_for = std::chrono::seconds(10);
  uint64_t max_retained_bytes = 512 * kMiB;
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(10);
  // By default, the kernel parks only while another process wants the GPU.
  std::optional<std::chrono::milliseconds> park_after = std::nullopt;
  uint64_t max_shared_bytes = 2 * kGiB;  // Of host memory.
  // By default, what `Device::memory_bytes` leaves.
  std::optional<uint64_t> max_device_buffer_bytes = std::nullopt;
  // Where ring positions and stamps start. Just short of wrapping around, so that every run of
  // the daemon crosses that line at once, and not for the first time after a day under load.
  uint32_t first_sequence = UINT32_MAX - 100;
};

struct Reply {
  uint64_t generation;
  std::vector<TensorView> results;  // One for each lookup.
  Arena::Lease memory;              // Holds their bytes, unless they were written in place.
};

// What metrics need beside a `DaemonStatus`.
struct EngineStats {
  uint32_t requests;  // Waiting, or being served.
  uint32_t jobs;      // On the device.
  uint64_t commits;   // Since the start.
  uint64_t on_chip_bytes;
  uint64_t device_memory_bytes;
  uint64_t shared_bytes;
  uint64_t device_buffer_bytes;
  bool is_parked;
  bool follows_store;
};

// Thread-safe. Must outlive the replies, segments, snapshots and transactions that it hands out.
class Engine {
 public:
  // Launches the kernel, and loads every table that the store has. Follows one that is shared.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(std::unique_ptr<backend::Backend> backend,
                                                       std::unique_ptr<store::Store> store,
                                                       const EngineOptions& options);

  // The calling thread waits for the device itself: a hand-off would take longer than a small job.
  absl::StatusOr<Reply> Lookup(std::span<const LookupSpec> lookups,
                               const Consistency& consistency = {}, const Caller& caller = {});

  // For lookups in place, on behalf of another process.
  absl::StatusOr<NewSegment> Share(uint64_t size_bytes, Memory memory,
                                   Purpose purpose = Purpose::kBuffer) {
    return segments_.Allocate(size_bytes, memory, purpose);
  }
  const backend::Device& device() const { return backend_->device(); }

  Transaction Begin() { return {loader_, catalog_id()}; }
  // Returns the new generation, which every lookup that starts afterwards sees. With a purge, it
  // returns once the store has erased the bytes.
  absl::StatusOr<uint64_t> Commit(Transaction transaction, const Caller& caller = {});

  // A replica that is behind waits a moment for the generation that is asked for.
  absl::StatusOr<Snapshot> Read(const Consistency& consistency = {}) const;
  // The current catalog, once it is past `generation` or the time is up.
  Snapshot AwaitNewer(uint64_t generation, std::chrono::milliseconds timeout) const {
    return catalogs_.AwaitNewer(generation, timeout);
  }
  const std::string& catalog_id() const { return catalogs_.catalog_id(); }

  // The next four call `Caller::expect_reply` before they make a large result.
  absl::StatusOr<Listing> List(const Caller& caller) const;
  // The deleted tables that a rollback can bring back, each with the generation of its deletion.
  absl::StatusOr<Listing> ListDeleted(const Caller& caller = {}) const;
  // The versions that the store keeps, newest first.
  absl::StatusOr<std::vector<VersionInfo>> Versions(const std::string& name,
                                                    const Caller& caller = {}) const;
  // Brings a watch up to the current catalog, and returns what its client must be told, if
  // anything.
  absl::StatusOr<std::optional<WatchEvent>> Advance(Watch& watch, const Caller& caller = {}) const;

  Listing List() const { return *List({}); }  // Only a caller can refuse it.
  DaemonStatus Status() const;
  EngineStats Stats() const;

  // Once the device has failed or hung, every lookup and commit gives this UNAVAILABLE.
  absl::Status fault() const { return dispatcher_.fault(); }

  // Why a replica does not follow its store just now. It goes on serving what it has. ABORTED is
  // final: only a new engine can serve what the store has.
  absl::Status store_status() const { return follower_ ? follower_->status() : absl::OkStatus(); }
  // A `Read` that follows sees every commit that had returned by this moment, on any replica.
  std::chrono::steady_clock::time_point current_at() const {
    return follower_ ? follower_->current_at() : std::chrono::steady_clock::now();
  }
  // Why the store cannot erase what it no longer needs just now.
  absl::Status tidying_status() const { return tidier_->status(); }

 private:
  Engine(std::unique_ptr<backend::Backend> backend, std::unique_ptr<store::Store> store,
         std::unique_ptr<ResidentKernel> kernel, std::span<std::byte> arena,
         const EngineOptions& options);

  absl::Status Run(Request& request, const Caller& caller);
  absl::StatusOr<std::vector<int32_t>> FindForPatch(const std::string& name,
                                                    const TensorView& keys);

  // The rest, but for the last, is in engine_store.cc.
  absl::Status LoadStore();
  // Lets one commit or one catch-up run at a time, until the result is destroyed.
  [[nodiscard]] auto LockStore();
  absl::StatusOr<uint64_t> CommitAndApply(Transaction transaction, const Caller& caller);
  absl::StatusOr<store::Store::Isolation> IsolateToRead(const Caller& caller) const;
  // Catches up, and keeps other replicas from committing.
  absl::StatusOr<store::Store::Isolation> IsolateToWrite(const Caller& caller);
  absl::Status RefuseIfReplica(const absl::Status& status) const;
  // Applies what the store has, and the engine has not.
  absl::Status CatchUp();
  absl::Status Apply(uint64_t generation, const CatalogEdits& edits,
                     std::span<const std::string> purged);

  const std::unique_ptr<backend::Backend> backend_;
  VersionAllocator versions_;
  const std::unique_ptr<store::Store> store_;  // May hold versions.
  const uint64_t max_read_bytes_;
  RecentCatalogs catalogs_;
  ChangeLog changes_;
  MasterCopier copier_;
  Loader loader_;
  Arena arena_;
  DeviceArena device_arena_;
  std::atomic<uint32_t> requests_ = 0;
  std::atomic<uint64_t> commits_ = 0;
  std::atomic<uint64_t> store_lock_changes_ = 0;  // Odd while LockStore's lock is held.
  std::mutex commit_mutex_;  // See LockStore. It guards no member, and lookups never take it.
  Mutex abandoned_mutex_;
  // Catalogs that a hung kernel may yet read.
  std::set<Snapshot> abandoned_ ABSL_GUARDED_BY(abandoned_mutex_);
  SegmentAllocator segments_;
  Dispatcher dispatcher_;  // After all memory, so that the kernel stops before any is freed.
  Placer placer_;
  std::jthread reclaimer_;
  uint64_t first_generation_ = 0;  // That a replica started at. Others may hold earlier ones.
  std::unique_ptr<StoreTidier> tidier_;
  std::optional<StoreFollower> follower_;  // Last, since its end cuts short the tidier's waits too.
};

}  // namespace lutd::engine
