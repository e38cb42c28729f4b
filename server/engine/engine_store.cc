// The part of the engine that commits to its store, follows it and asks it.
#include <chrono>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "server/engine/engine.h"

namespace lutd::engine {
namespace {

// A version whose record is damaged shows as empty, so that it hides no other and can be purged.
absl::StatusOr<store::VersionSummary> Summarise(store::Store& store, const store::VersionKey& key) {
  absl::StatusOr<store::VersionSummary> summary = store.Describe(key);
  if (absl::IsDataLoss(summary.status())) return store::VersionSummary{{}, {DType::kUint8, {0}}};
  return summary;
}

// Those of the tables whose whole history the store has erased since that generation.
absl::StatusOr<std::vector<std::string>> ErasedSince(uint64_t generation, store::Store& store,
                                                     const std::set<std::string>& names) {
  std::vector<std::string> erased;
  for (const std::string& name : names) {
    const absl::StatusOr<store::History> history = store.HistoryOf(name);
    if (absl::IsDataLoss(history.status())) continue;  // Lookups do not need it.
    LUTD_RETURN_IF_ERROR(history.status());
    if (history->versions.empty() || history->first_generation > generation) erased.push_back(name);
  }
  return erased;
}

}  // namespace

auto Engine::LockStore() {
  std::unique_lock<std::mutex> lock(commit_mutex_);
  ++store_lock_changes_;
  return absl::Cleanup([this, lock = std::move(lock)] { ++store_lock_changes_; });
}

absl::Status Engine::LoadStore() {
  const auto start = std::chrono::steady_clock::now();
  LUTD_RETURN_IF_ERROR(CatchUp());
  tidier_ = std::make_unique<StoreTidier>(*store_);
  if (store::Feed* const feed = store_->feed()) {
    first_generation_ = catalogs_.current()->generation;
    follower_.emplace(*feed, start, [this] {
      const auto lock = LockStore();
      return CatchUp();
    });
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Engine::Commit(Transaction transaction, const Caller& caller) {
  // Other commits need not wait for these two.
  LUTD_RETURN_IF_ERROR(transaction.EndPut());
  LUTD_RETURN_IF_ERROR(transaction.FindRows(*catalogs_.current()));
  const bool has_purge = !transaction.PurgedNames().empty();
  tidier_->NoteCommit();
  absl::StatusOr<uint64_t> generation = CommitAndApply(std::move(transaction), caller);
  tidier_->NoteCommit();
  if (!generation.ok() || !has_purge) return generation;
  LUTD_RETURN_IF_ERROR(WithPrefix(tidier_->ReduceTo(store::Backlog::kOldVersions, caller),
                                  "generation ", *generation,
                                  " is committed, but the purged bytes are not erased yet: "));
  return generation;
}

absl::StatusOr<uint64_t> Engine::CommitAndApply(Transaction transaction, const Caller& caller) {
  const auto lock = LockStore();
  for (bool has_tidied = false;; has_tidied = true) {
    absl::StatusOr<store::Store::Isolation> writing = IsolateToWrite(caller);
    LUTD_RETURN_IF_ERROR(RefuseIfReplica(writing.status()));
    LUTD_ASSIGN_OR_RETURN(const auto changes, transaction.Prepare(*catalogs_.current(), *store_));
    LUTD_RETURN_IF_ERROR(caller.Check());
    const absl::StatusOr<store::Committed> committed = store_->Commit(changes);
    writing->reset();
    if (committed.ok()) {
      const CatalogEdits edits = transaction.EditsOf(*catalogs_.current(), *committed);
      LUTD_RETURN_IF_ERROR(Apply(committed->generation, edits, transaction.PurgedNames()));
      ++commits_;
      return committed->generation;
    }
    // The disk may be full only of what is waiting to be erased.
    constexpr store::Backlog kTidy = store::Backlog::kNone;
    if (ReasonOf(committed.status()) == ErrorReason::kOutOfCapacity && !has_tidied &&
        store_->Tidy(0).value_or(kTidy) != kTidy && tidier_->ReduceTo(kTidy, caller).ok()) {
      continue;
    }
    // A store may report a failure and yet have committed. Lookups must then see the change too.
    transaction = Begin();
    CatchUp().IgnoreError();
    return committed.status();
  }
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
  for (const auto& [name, table_generation] : manifest.tables) {
    if (catalog->GenerationOf(name) == table_generation) continue;
    const absl::StatusOr<store::Contents> loaded = loader_.Load({name, table_generation}, *catalog);
    if (absl::IsResourceExhausted(loaded.status()) && store_->feed() != nullptr) {
      LUTD_RETURN_IF_ERROR(loader_.CheckNoRestartWouldHelp(manifest));
    }
    if (!loaded.ok()) return AboutTable(name, loaded.status());
    edits[name] = NextTable(*catalog, name, table_generation, *loaded);
  }
  // The manifest does not show a purge: the table may have been deleted already, or put again.
  std::set<std::string> replaced = catalogs_.DeletedNames();
  for (const auto& [name, table] : edits) {
    if (catalog->tables.contains(name)) replaced.insert(name);
  }
  LUTD_ASSIGN_OR_RETURN(const std::vector<std::string> purged,
                        ErasedSince(catalog->generation, *store_, replaced));
  return Apply(manifest.generation, edits, purged);
}

absl::StatusOr<store::Store::Isolation> Engine::IsolateToRead(const Caller& caller) const {
  // A store answers nothing while it writes or loads, which for a large table takes long. So wait
  // here for the work in progress, where the caller can still give up.
  for (const uint64_t seen = store_lock_changes_; seen % 2 == 1 && seen == store_lock_changes_;) {
    LUTD_RETURN_IF_ERROR(caller.Check());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  absl::StatusOr<store::Store::Isolation> reading = store_->Isolate(store::Store::Access::kRead);
  LUTD_RETURN_IF_ERROR(RefuseIfReplica(reading.status()));
  return reading;
}

absl::StatusOr<std::vector<VersionInfo>> Engine::Versions(const std::string& name,
                                                          const Caller& caller) const {
  if (!CheckName(name).ok()) return NoSuchTable(name);  // A database may not take it for text.
  return WithinBudget(caller, [&](ReplyBudget& budget) -> absl::StatusOr<std::vector<VersionInfo>> {
    LUTD_ASSIGN_OR_RETURN(const store::Store::Isolation reading, IsolateToRead(caller));
    LUTD_ASSIGN_OR_RETURN(const store::History history, store_->HistoryOf(name));
    if (history.versions.empty()) return NoSuchTable(name);
    std::vector<VersionInfo> versions;
    for (const store::KeptVersion& kept : std::views::reverse(history.versions)) {
      LUTD_ASSIGN_OR_RETURN(const store::VersionSummary summary,
                            Summarise(*store_, {name, kept.generation}));
      if (!budget.Take({}, summary.spec.record.description)) continue;
      versions.push_back({kept.generation, kept.origin, summary.commit_time, summary.spec,
                          summary.crc32, kept.end_generation, summary.schema});
    }
    return versions;
  });
}

absl::StatusOr<Listing> Engine::ListDeleted(const Caller& caller) const {
  return WithinBudget(caller, [&](ReplyBudget& budget) -> absl::StatusOr<Listing> {
    LUTD_ASSIGN_OR_RETURN(const store::Store::Isolation reading, IsolateToRead(caller));
    LUTD_ASSIGN_OR_RETURN(const uint64_t generation, store_->Generation());
    LUTD_ASSIGN_OR_RETURN(const std::vector<std::string> names, store_->ListDeleted());
    Listing listing{catalog_id(), generation, {}};
    for (const std::string& name : names) {
      LUTD_ASSIGN_OR_RETURN(const store::History history, store_->HistoryOf(name));
      if (history.versions.empty()) continue;  // It has expired just now.
      const store::KeptVersion& last = history.versions.back();
      LUTD_ASSIGN_OR_RETURN(const store::VersionSummary summary,
                            Summarise(*store_, {name, last.generation}));
      if (!budget.Take(name, summary.spec.record.description)) continue;
      listing.tables.push_back({name,
                                summary.spec,
                                last.end_generation,
                                summary.crc32,
                                {},
                                summary.grid_axes,
                                summary.hot,
                                summary.outside,
                                {},
                                summary.schema});
    }
    return listing;
  });
}

}  // namespace lutd::engine
