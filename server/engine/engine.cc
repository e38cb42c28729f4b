#include "server/engine/engine.h"

#include <ranges>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/threads.h"
#include "server/engine/dispatch/request.h"
#include "server/engine/placement/placement.h"

namespace lutd::engine {
namespace {

// However many clients come and go, the kernel stops for their memory only this often.
constexpr std::chrono::seconds kReclaimInterval{1};

// How long a request waits for a replica that is behind: enough to load a small table. For a large
// one, the client had better ask another replica.
constexpr std::chrono::milliseconds kCatchUpTime{100};

}  // namespace

auto Engine::LockStore() {
  std::unique_lock<std::mutex> lock(commit_mutex_);
  ++store_lock_changes_;
  return absl::Cleanup([this, lock = std::move(lock)] { ++store_lock_changes_; });
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(std::unique_ptr<backend::Backend> backend,
                                                      std::unique_ptr<store::Store> store,
                                                      const EngineOptions& options) {
  std::byte* const arena = backend->AllocateMapped(options.max_inflight_bytes);
  if (arena == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", options.max_inflight_bytes,
                                                     " bytes of memory for requests in flight"));
  }
  LUTD_ASSIGN_OR_RETURN(
      auto kernel, ResidentKernel::Create(*backend, options.first_sequence, options.stall_timeout));
  std::unique_ptr<Engine> engine(new Engine(std::move(backend), std::move(store), std::move(kernel),
                                            {arena, options.max_inflight_bytes}, options));
  Catalog empty;
  LUTD_RETURN_IF_ERROR(engine->PlaceOnChip(empty));
  LUTD_RETURN_IF_ERROR(engine->CatchUp());
  if (store::Feed* const feed = engine->store_->feed()) {
    engine->first_generation_ = engine->catalogs_.current()->generation;
    engine->follower_.emplace(*feed, [&self = *engine] {
      const auto lock = self.LockStore();
      return self.CatchUp();
    });
  }
  return engine;
}

Engine::Engine(std::unique_ptr<backend::Backend> backend, std::unique_ptr<store::Store> store,
               std::unique_ptr<ResidentKernel> kernel, std::span<std::byte> arena,
               const EngineOptions& options)
    : backend_(std::move(backend)),
      versions_(*backend_, options.max_table_bytes.value_or(backend_->device().memory_bytes)),
      store_(std::move(store)),
      max_read_bytes_(options.max_read_bytes),
      catalogs_(store_->catalog_id(), options.retain_for, options.max_retained_bytes),
      loader_(versions_, catalogs_, *store_),
      arena_(arena),
      segments_(*backend_, dispatcher_, options.max_shared_bytes,
                options.max_device_buffer_bytes.value_or(device().memory_bytes / 3)),
      dispatcher_(*backend_, std::move(kernel), options.park_after),
      reclaimer_(Every(kReclaimInterval, [this] { segments_.Reclaim(/*is_urgent=*/false); })) {}

absl::StatusOr<Reply> Engine::Lookup(std::span<const LookupSpec> lookups,
                                     const Consistency& consistency, const Caller& caller) {
  ++requests_;
  const absl::Cleanup leave = [this] { --requests_; };
  LUTD_ASSIGN_OR_RETURN(const Snapshot catalog, Read(consistency));
  LUTD_ASSIGN_OR_RETURN(Request request, Request::Check(*catalog, lookups, device()));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of table bytes that the request reads",
                                  request.read_bytes(), max_read_bytes_));
  if (caller.expect_reply) LUTD_RETURN_IF_ERROR(caller.expect_reply(request.reply_bytes()));
  PinnedArena::Lease memory;
  if (request.arena_bytes() != 0) {
    LUTD_ASSIGN_OR_RETURN(memory, arena_.Borrow(request.arena_bytes(), caller));
  }
  // After a fault, a hung kernel may still run jobs that were given up on. Their piece of the arena
  // may now be this request's, so nothing more may be copied there.
  LUTD_RETURN_IF_ERROR(fault());
  if (absl::Status status = dispatcher_.Run(request.CopyInputs(memory.get()), caller);
      !status.ok()) {
    const MutexLock lock(abandoned_mutex_);
    if (!fault().ok()) abandoned_.insert(catalog);
    return status;
  }
  LUTD_ASSIGN_OR_RETURN(std::vector<TensorView> results, std::move(request).Finish(*backend_));
  return Reply{catalog->generation, std::move(results), std::move(memory)};
}

absl::StatusOr<Snapshot> Engine::Read(const Consistency& consistency) const {
  absl::StatusOr<Snapshot> catalog = catalogs_.Get(consistency);
  if (catalog.ok() || !follower_) return catalog;
  if (absl::IsFailedPrecondition(catalog.status()) &&
      consistency.at_generation < first_generation_) {
    return Skipped(consistency.at_generation.value_or(0), first_generation_);
  }
  if (!absl::IsUnavailable(catalog.status()) || !store_status().ok()) return catalog;
  AwaitNewer(consistency.at_generation.value_or(consistency.min_generation) - 1, kCatchUpTime);
  return catalogs_.Get(consistency);
}

absl::StatusOr<uint64_t> Engine::Commit(Transaction transaction, const Caller& caller) {
  const auto lock = LockStore();
  absl::StatusOr<store::Store::Isolation> writing = IsolateToWrite(caller);
  LUTD_RETURN_IF_ERROR(RefuseIfReplica(writing.status()));
  LUTD_ASSIGN_OR_RETURN(const auto changes, transaction.Prepare(*catalogs_.current(), *store_));
  LUTD_RETURN_IF_ERROR(caller.Check());
  absl::StatusOr<uint64_t> generation = store_->Commit(changes);
  writing->reset();
  if (!generation.ok()) {
    // A store may report a failure and yet have committed. Lookups must then see the change too.
    transaction = Begin();
    CatchUp().IgnoreError();
    return generation;
  }
  LUTD_RETURN_IF_ERROR(Apply(*generation, transaction.EditsAt(*generation)));
  ++commits_;
  return generation;
}

absl::StatusOr<store::Store::Isolation> Engine::IsolateToWrite(const Caller& caller) {
  for (;;) {
    LUTD_RETURN_IF_ERROR(CatchUp());  // First without the lock, so other replicas need not wait.
    absl::StatusOr<store::Store::Isolation> writing = store_->Isolate(store::Store::Access::kWrite);
    if (writing.ok()) LUTD_RETURN_IF_ERROR(CatchUp());
    if (!absl::IsDeadlineExceeded(writing.status())) return writing;
    LUTD_RETURN_IF_ERROR(caller.Check());
  }
}

// If a replica cannot follow its store, the request is not at fault, and another replica may serve
// it. So the client gets UNAVAILABLE, whatever the store said.
absl::Status Engine::RefuseIfReplica(const absl::Status& status) const {
  if (status.ok() || !follower_ || absl::IsUnavailable(status) || absl::IsCancelled(status)) {
    return status;
  }
  return MakeError(ErrorReason::kStoreUnavailable,
                   "this replica cannot follow its store: ", status.message());
}

absl::Status Engine::CatchUp() {
  LUTD_RETURN_IF_ERROR(fault());
  LUTD_ASSIGN_OR_RETURN(const store::Store::Isolation reading,
                        store_->Isolate(store::Store::Access::kRead));
  const Snapshot catalog = catalogs_.current();
  LUTD_ASSIGN_OR_RETURN(const uint64_t generation, store_->Generation());
  if (generation == catalog->generation) return absl::OkStatus();
  LUTD_ASSIGN_OR_RETURN(const store::Manifest manifest, store_->List());
  if (manifest.generation < catalog->generation) {
    return absl::DataLossError(absl::StrCat("the store has gone back from generation ",
                                            catalog->generation, " to ", manifest.generation));
  }
  CatalogEdits edits;
  for (const auto& [name, table] : catalog->tables) {
    if (!manifest.tables.contains(name)) edits[name] = {};
  }
  for (const auto& [name, generations] : manifest.tables) {
    if (catalog->GenerationOf(name) == generations.back()) continue;
    const auto version = loader_.Load({name, generations.back()});
    if (absl::IsResourceExhausted(version.status()) && store_->feed() != nullptr) {
      LUTD_RETURN_IF_ERROR(loader_.CheckNoRestartWouldHelp(manifest));
    }
    if (!version.ok()) return AboutTable(name, version.status());
    edits[name] = {*version, generations.back()};
  }
  return Apply(manifest.generation, edits);
}

absl::Status Engine::Apply(uint64_t generation, const CatalogEdits& edits) {
  auto next = std::make_shared<Catalog>(*catalogs_.current());
  next->generation = generation;
  for (const auto& [name, table] : edits) {
    if (const auto old = next->tables.extract(name)) versions_.Retire(*old.mapped().version);
    if (!table.version) continue;
    versions_.Reinstate(*table.version);
    next->tables[name] = table;
  }
  if (absl::Status status = PlaceOnChip(*next); !status.ok()) {
    const MutexLock lock(abandoned_mutex_);
    abandoned_.insert(std::move(next));
    return status;
  }
  catalogs_.Publish(std::move(next));
  return absl::OkStatus();
}

absl::Status Engine::PlaceOnChip(Catalog& catalog) {
  std::vector<Placeable> tables;
  tables.reserve(catalog.tables.size());
  for (const auto& [name, table] : catalog.tables) {
    tables.push_back({table.version->descriptor(), table.version->hot()});
  }
  PlacementPlan plan = Place(backend_->device().chip, tables);
  for (auto& [name, table] : catalog.tables) {
    const auto copies = plan.copies.find(table.version->descriptor().id);
    table.residency = copies == plan.copies.end() ? Residency{} : copies->second.residency;
  }
  return dispatcher_.Apply(std::move(plan));
}

absl::StatusOr<std::vector<VersionInfo>> Engine::Versions(const std::string& name,
                                                          const Caller& caller) const {
  // A store answers nothing while it writes or loads, which for a large table takes long. So wait
  // here for the work in progress, where the caller can still give up.
  for (const uint64_t seen = store_lock_changes_; seen % 2 == 1 && seen == store_lock_changes_;) {
    LUTD_RETURN_IF_ERROR(caller.Check());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const absl::StatusOr<store::Store::Isolation> reading =
      store_->Isolate(store::Store::Access::kRead);
  LUTD_RETURN_IF_ERROR(RefuseIfReplica(reading.status()));
  // A commit may drop versions between two of the store's answers. If it drops all, start again.
  LUTD_ASSIGN_OR_RETURN(store::Manifest manifest, store_->List());
  for (;;) {
    if (!manifest.tables.contains(name)) return NoSuchTable(name);
    std::vector<VersionInfo> versions;
    for (const uint64_t generation : std::views::reverse(manifest.tables.at(name))) {
      const absl::StatusOr<store::StoredVersion> stored = store_->Open({name, generation});
      if (absl::IsNotFound(stored.status())) break;
      if (!stored.ok()) return AboutTable(name, stored.status());
      versions.push_back({generation, stored->origin, stored->commit_time,
                          stored->data->header().spec, stored->data->crc32()});
    }
    if (!versions.empty()) return versions;
    const uint64_t listed = manifest.generation;
    LUTD_ASSIGN_OR_RETURN(manifest, store_->List());
    if (manifest.generation == listed) return absl::DataLossError("the store's index is damaged");
  }
}

Listing Engine::List() const {
  const Snapshot catalog = catalogs_.current();
  Listing listing{catalog_id(), catalog->generation, {}};
  for (const auto& [name, table] : catalog->tables) listing.tables.push_back(table.Describe(name));
  return listing;
}

DaemonStatus Engine::Status() const {
  const Snapshot catalog = catalogs_.current();
  const backend::Device& device = backend_->device();
  const KernelState kernel = dispatcher_.state();
  return {.backend = device.backend,
          .device = device.description,
          .catalog_id = catalog_id(),
          .generation = catalog->generation,
          .tables = catalog->tables.size(),
          .table_bytes = versions_.used_bytes(),
          .max_table_bytes = versions_.max_bytes(),
          .sms = kernel.blocks,
          .cluster_size = kernel.cluster_size,
          .on_chip_bytes_per_sm = device.chip.table_bytes_per_block,
          .counters = dispatcher_.counters()};
}

EngineStats Engine::Stats() const {
  uint64_t on_chip_bytes = 0;
  for (const Snapshot catalog = catalogs_.current(); const auto& [name, table] : catalog->tables) {
    const auto [first, end] = table.residency.rows;
    on_chip_bytes += table.residency.copies * (end - first) * table.version->spec().row_bytes();
  }
  const KernelState kernel = dispatcher_.state();
  return {requests_,
          kernel.jobs_in_flight,
          commits_,
          on_chip_bytes,
          backend_->MemoryInUse(),
          segments_.used_bytes(Memory::kMapped),
          segments_.used_bytes(Memory::kDevice),
          kernel.is_parked,
          store_status().ok()};
}

}  // namespace lutd::engine
