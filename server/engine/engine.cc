#include "server/engine/engine.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "lutd/detail/macros.h"
#include "server/engine/placement.h"

namespace lutd {

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(std::unique_ptr<Backend> backend,
                                                      std::unique_ptr<Store> store,
                                                      const EngineOptions& options) {
  std::byte* const staging = backend->AllocateMapped(options.max_inflight_bytes);
  if (staging == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", options.max_inflight_bytes,
                                                     " bytes of memory for requests in flight"));
  }
  LUTD_ASSIGN_OR_RETURN(auto kernel, ResidentKernel::Create(*backend, options.first_sequence));
  std::unique_ptr<Engine> engine(new Engine(std::move(backend), std::move(store), std::move(kernel),
                                            {staging, options.max_inflight_bytes}, options));
  Catalog empty;
  LUTD_RETURN_IF_ERROR(engine->Arrange(empty));
  return engine;
}

Engine::Engine(std::unique_ptr<Backend> backend, std::unique_ptr<Store> store,
               std::unique_ptr<ResidentKernel> kernel, std::span<std::byte> staging,
               const EngineOptions& options)
    : backend_(std::move(backend)),
      store_(std::move(store)),
      catalog_id_(store_->catalog_id()),
      max_read_bytes_(options.max_read_bytes),
      versions_(*backend_, options.max_table_bytes.value_or(backend_->device().memory_bytes)),
      history_(options.retain_for, options.max_retained_bytes),
      staging_(staging),
      dispatcher_(*backend_, std::move(kernel)) {}

absl::StatusOr<Reply> Engine::Lookup(std::span<const LookupSpec> lookups,
                                     const Consistency& consistency, const Caller& caller) {
  LUTD_ASSIGN_OR_RETURN(const Snapshot catalog, history_.Get(consistency));
  LUTD_ASSIGN_OR_RETURN(Batch batch, Batch::Check(*catalog, lookups));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of table bytes that the request reads",
                                  batch.read_bytes(), max_read_bytes_));
  LUTD_ASSIGN_OR_RETURN(Staging::Lease memory, staging_.Borrow(batch.staging_bytes(), caller));
  LUTD_RETURN_IF_ERROR(dispatcher_.Run(batch.Stage(memory.get()), caller));
  LUTD_ASSIGN_OR_RETURN(std::vector<TensorView> results, std::move(batch).Finish(*backend_));
  return Reply{catalog->generation, std::move(results), std::move(memory)};
}

absl::StatusOr<uint64_t> Engine::Commit(Transaction transaction) {
  LUTD_ASSIGN_OR_RETURN(const std::span<const Change> changes, transaction.Seal());
  const std::lock_guard lock(commit_mutex_);
  LUTD_RETURN_IF_ERROR(dispatcher_.fault());
  LUTD_ASSIGN_OR_RETURN(const uint64_t generation, store_->Commit(changes));
  auto next = std::make_shared<Catalog>(transaction.ApplyTo(*history_.current(), generation));
  LUTD_RETURN_IF_ERROR(Arrange(*next));
  history_.Publish(std::move(next));
  return generation;
}

absl::Status Engine::Arrange(Catalog& catalog) {
  std::vector<Placeable> tables;
  tables.reserve(catalog.tables.size());
  for (const auto& [name, table] : catalog.tables) {
    tables.push_back({table.version->handle(), table.version->hot()});
  }
  Plan plan = Place(backend_->device().chip, tables);
  for (auto& [name, table] : catalog.tables) {
    const auto copies = plan.copies.find(table.version->handle().id);
    table.residency = copies == plan.copies.end() ? Residency{} : copies->second.residency;
  }
  return dispatcher_.Arrange(std::move(plan));
}

Listing Engine::List() const {
  const Snapshot catalog = history_.current();
  Listing listing{catalog_id_, catalog->generation, {}};
  for (const auto& [name, table] : catalog->tables) listing.tables.push_back(table.Describe(name));
  return listing;
}

DaemonStatus Engine::Status() const {
  const Snapshot catalog = history_.current();
  const Device& device = backend_->device();
  const GridShape grid = dispatcher_.grid();
  return {.backend = device.backend,
          .device = device.description,
          .catalog_id = catalog_id_,
          .generation = catalog->generation,
          .tables = catalog->tables.size(),
          .table_bytes = versions_.used_bytes(),
          .max_table_bytes = versions_.max_bytes(),
          .sms = grid.blocks,
          .cluster_size = grid.cluster_size,
          .on_chip_bytes_per_sm = device.chip.table_bytes_per_block,
          .counters = dispatcher_.counters()};
}

}  // namespace lutd
