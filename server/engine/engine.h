// The daemon without its network: keeps tables on a device, and serves lookups from them.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "lutd/detail/sizes.h"
#include "lutd/info.h"
#include "lutd/lookup.h"
#include "server/engine/batch.h"
#include "server/engine/caller.h"
#include "server/engine/catalog.h"
#include "server/engine/dispatcher.h"
#include "server/engine/history.h"
#include "server/engine/staging.h"
#include "server/engine/transaction.h"
#include "server/engine/version.h"
#include "server/store/store.h"

namespace lutd {

struct EngineOptions {
  std::optional<uint64_t> max_table_bytes = std::nullopt;  // By default, what the device offers.
  uint64_t max_inflight_bytes = 256 * kMiB;
  uint64_t max_read_bytes = 4 * kGiB;  // From tables, by one request.
  std::chrono::milliseconds retain_for = std::chrono::seconds(10);
  uint64_t max_retained_bytes = 512 * kMiB;
  // Where ring positions and stamps start. Just short of wrapping around, so that every run of
  // the daemon crosses that line at once, and not for the first time after a day under load.
  uint32_t first_sequence = UINT32_MAX - 100;
};

struct Reply {
  uint64_t generation;
  std::vector<TensorView> results;  // One for each lookup.
  Staging::Lease memory;            // Holds their bytes, unless they were written in place.
};

// Thread-safe. Must outlive the replies, snapshots and transactions that it hands out.
class Engine {
 public:
  // Launches the kernel.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(std::unique_ptr<Backend> backend,
                                                       std::unique_ptr<Store> store,
                                                       const EngineOptions& options);

  // The calling thread waits for the device itself: a hand-off would take longer than a small job.
  absl::StatusOr<Reply> Lookup(std::span<const LookupSpec> lookups,
                               const Consistency& consistency = {}, const Caller& caller = {});

  Transaction Begin() { return {versions_, history_}; }
  // Returns the new generation, which every lookup that starts afterwards sees.
  absl::StatusOr<uint64_t> Commit(Transaction transaction);

  absl::StatusOr<Snapshot> Read(const Consistency& consistency = {}) const {
    return history_.Get(consistency);
  }
  const std::string& catalog_id() const { return catalog_id_; }
  Listing List() const;
  DaemonStatus Status() const;

 private:
  Engine(std::unique_ptr<Backend> backend, std::unique_ptr<Store> store,
         std::unique_ptr<ResidentKernel> kernel, std::span<std::byte> staging,
         const EngineOptions& options);

  // Moves the catalog's tables on chip, and notes in it where they went.
  absl::Status Arrange(Catalog& catalog);

  const std::unique_ptr<Backend> backend_;
  const std::unique_ptr<Store> store_;
  const std::string catalog_id_;
  const uint64_t max_read_bytes_;
  VersionPool versions_;
  History history_;
  Staging staging_;
  std::mutex commit_mutex_;  // Puts transactions in order. Lookups never take it.
  Dispatcher dispatcher_;    // Last, so that the kernel stops before any memory is freed.
};

}  // namespace lutd
