#include "server/engine/engine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/threads.h"

namespace lutd::engine {
namespace {

// However many clients come and go, the kernel stops for their memory only this often.
constexpr std::chrono::seconds kReclaimInterval{1};

// How long a request waits for a replica that is behind: enough to load a small table. For a large
// one, the client had better ask another replica.
constexpr std::chrono::milliseconds kCatchUpTime{100};

}  // namespace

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
  LUTD_RETURN_IF_ERROR(engine->placer_.Follow(engine->catalogs_.current()));
  LUTD_RETURN_IF_ERROR(engine->LoadStore());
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
      copier_(*backend_, dispatcher_),
      loader_(versions_, catalogs_, *store_, copier_, std::bind_front(&Engine::FindForPatch, this)),
      arena_(arena),
      device_arena_(*backend_, dispatcher_, options.max_inflight_bytes),
      segments_(*backend_, dispatcher_, options.max_shared_bytes,
                options.max_device_buffer_bytes.value_or(device().memory_bytes / 3)),
      dispatcher_(*backend_, std::move(kernel), options.park_after),
      placer_(device().chip, dispatcher_),
      reclaimer_(Every(kReclaimInterval, [this] {
        segments_.Reclaim(/*is_urgent=*/false);
        if (fault().ok()) copier_.ReleaseIdleMemory();
      })) {}

absl::StatusOr<Reply> Engine::Lookup(std::span<const LookupSpec> lookups,
                                     const Consistency& consistency, const Caller& caller) {
  ++requests_;
  const absl::Cleanup leave = [this] { --requests_; };
  LUTD_ASSIGN_OR_RETURN(const Snapshot catalog, Read(consistency));
  LUTD_ASSIGN_OR_RETURN(Request request, Request::Check(*catalog, lookups, device()));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of table bytes that the request reads",
                                  request.read_bytes(), max_read_bytes_));
  if (caller.expect_reply) LUTD_RETURN_IF_ERROR(caller.expect_reply(request.reply_bytes()));
  Arena::Lease memory;
  if (request.arena_bytes() != 0) {
    LUTD_ASSIGN_OR_RETURN(memory, arena_.Borrow(request.arena_bytes(), caller));
  }
  Arena::Lease numbers;
  if (request.device_bytes() != 0) {
    LUTD_ASSIGN_OR_RETURN(numbers, device_arena_.Borrow(request.device_bytes(), caller));
  }
  // After a fault, a hung kernel may still run jobs that were given up on. Their piece of the arena
  // may now be this request's, so nothing more may be copied there.
  LUTD_RETURN_IF_ERROR(fault());
  request.CopyInputs(memory.get(), numbers.get());
  if (absl::Status status = Run(request, caller); !status.ok()) {
    const MutexLock lock(abandoned_mutex_);
    if (!fault().ok()) abandoned_.insert(catalog);
    return status;
  }
  LUTD_ASSIGN_OR_RETURN(std::vector<TensorView> results, std::move(request).Finish(*backend_));
  return Reply{catalog->generation, std::move(results), std::move(memory)};
}

absl::Status Engine::Run(Request& request, const Caller& caller) {
  auto& [tasks, uses] = request.rest();
  Placer::Turn turn;
  if (!request.finds().tasks.empty()) {
    LUTD_RETURN_IF_ERROR(dispatcher_.Run(std::span(request.finds().tasks), caller));
  } else if (uses.size() == 1 && uses.front().is_streamed) {
    turn = placer_.Expect(uses.front(), tasks.front().work.lookup, requests_ == 1);
    tasks.front().work.is_smooth = turn.way == Way::kCachedSmooth;
  }
  if (turn.timed_for == nullptr) return dispatcher_.Run(std::span(tasks), caller);

  const auto start = std::chrono::steady_clock::now();
  absl::Status status = dispatcher_.Run(std::span(tasks), caller);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const bool is_whole = status.ok() && !tasks.front().has_failed();
  placer_.Record(turn,
                 is_whole ? time.count() / static_cast<double>(uses.front().lookups) : HUGE_VAL);
  return status;
}

// In pieces, so that they fit any arena, and no limit on one request.
absl::StatusOr<std::vector<int32_t>> Engine::FindForPatch(const std::string& name,
                                                          const TensorView& keys) {
  constexpr uint64_t kKeysPerRequest = 1 << 14;
  const uint32_t key_bytes = SizeOf(keys.spec.dtype);
  std::vector<int32_t> rows(keys.spec.elements());
  for (uint64_t first = 0; first < rows.size(); first += kKeysPerRequest) {
    const uint64_t count = std::min(rows.size() - first, kKeysPerRequest);
    LookupSpec find(FindRequest{
        name,
        {{keys.spec.dtype, {count}}, keys.bytes.subspan(first * key_bytes, count * key_bytes)}});
    find.is_counted = false;
    LUTD_ASSIGN_OR_RETURN(const Reply reply, Lookup({&find, 1}));
    std::memcpy(&rows[first], reply.results.front().bytes.data(), count * sizeof(int32_t));
  }
  return rows;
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

absl::Status Engine::Apply(uint64_t generation, const CatalogEdits& edits,
                           std::span<const std::string> purged) {
  auto next = std::make_shared<Catalog>(*catalogs_.current());
  next->generation = generation;
  for (const auto& [name, table] : edits) {
    const auto old = next->tables.extract(name);
    if (old) versions_.Retire(*old.mapped().version);
    if (!table.version) continue;
    versions_.Reinstate(*table.version);
    Table& entered = next->tables[name] = table;
    entered.activity = old ? old.mapped().activity : std::make_shared<Activity>();
  }
  if (absl::Status status = placer_.Follow(next); !status.ok()) {
    const MutexLock lock(abandoned_mutex_);
    abandoned_.insert(std::move(next));
    return status;
  }
  changes_.Add(generation, edits);
  catalogs_.Publish(std::move(next), edits, purged);
  return absl::OkStatus();
}

absl::StatusOr<Listing> Engine::List(const Caller& caller) const {
  return WithinBudget(caller, [&](ReplyBudget& budget) -> absl::StatusOr<Listing> {
    const Snapshot catalog = catalogs_.current();
    Listing listing{catalog_id(), catalog->generation, {}};
    for (const auto& [name, table] : catalog->tables) {
      if (!budget.Take(name, table.version->spec().record.description)) continue;
      listing.tables.push_back(table.Describe(name));
    }
    return listing;
  });
}

absl::StatusOr<std::optional<WatchEvent>> Engine::Advance(Watch& watch,
                                                          const Caller& caller) const {
  // News that is undone while the caller waits for memory still gives an event, an empty one,
  // because the caller keeps that memory until it has sent something.
  bool has_news = !watch.generation();
  const auto compare = [&](ReplyBudget& budget) -> absl::StatusOr<WatchEvent> {
    WatchEvent event = watch.Compare(*catalogs_.current(), changes_, budget);
    has_news |= budget.wanted_bytes() != 0;
    return event;
  };
  LUTD_ASSIGN_OR_RETURN(WatchEvent event, WithinBudget(caller, compare));
  watch.MarkTold(event);
  if (!has_news) return std::nullopt;
  event.catalog_id = catalog_id();
  return event;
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
          .cluster_size = 1U << kernel.shape.cluster_log2,
          .on_chip_bytes_per_sm = device.chip.table_bytes_per_block,
          .counters = copier_.counters(),
          .store = store_->location()};
}

EngineStats Engine::Stats() const {
  uint64_t on_chip_bytes = 0;
  for (const Snapshot catalog = catalogs_.current(); const auto& [name, table] : catalog->tables) {
    const Residency residency = table.version->residency();
    on_chip_bytes += residency.copies * (residency.rows.end - residency.rows.first) *
                     table.version->spec().row_bytes();
    const Residency index = table.version->residency(Part::kIndex);
    on_chip_bytes += index.copies * index.rows.end * sizeof(resident::Slot);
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
