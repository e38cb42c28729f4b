#include "server/engine/catalog/transaction.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::engine {
namespace {

absl::StatusOr<uint64_t> ChooseGeneration(std::span<const uint64_t> kept, uint64_t wanted) {
  if (wanted == 0 && kept.size() >= 2) return kept[kept.size() - 2];
  if (wanted == 0) return absl::NotFoundError("no earlier version is kept");
  if (std::ranges::binary_search(kept, wanted)) return wanted;
  return absl::NotFoundError(absl::StrCat("no version of generation ", wanted, " is kept, only of ",
                                          absl::StrJoin(kept, ", ")));
}

}  // namespace

absl::Status Transaction::Put(const PutSpec& put) {
  LUTD_ASSIGN_OR_RETURN(Draft* const draft, Begin({put.name, Origin::kPut, put.if_generation}));
  const auto version = loader_->Reserve({put.spec, put.grid, put.hot});
  if (!version.ok()) return AboutTable(put.name, version.status());
  draft->version = filling_ = *version;
  expected_crc32_ = put.crc32;
  return absl::OkStatus();
}

absl::Status Transaction::Append(std::span<const std::byte> bytes) {
  if (!filling_) return Invalid("table data must follow a put");
  return AboutTable(changes_.back().name, filling_->Append(bytes));
}

absl::Status Transaction::PatchRows(const PatchSpec& patch) {
  LUTD_ASSIGN_OR_RETURN(Draft* const draft,
                        Begin({patch.name, Origin::kPatch, patch.if_generation}));
  absl::Status status = CheckPatch(patch.indices, patch.rows, patch_bytes_);
  status.Update(CheckCrc32(Crc32(patch.rows.bytes), patch.crc32));
  if (status.ok()) draft->patch.emplace(patch.indices, patch.rows);
  return AboutTable(patch.name, status);
}

absl::Status Transaction::RollBack(const std::string& name, uint64_t generation,
                                   std::optional<uint64_t> if_generation) {
  LUTD_ASSIGN_OR_RETURN(Draft* const draft, Begin({name, Origin::kRollback, if_generation}));
  draft->earlier_generation = generation;
  return absl::OkStatus();
}

absl::Status Transaction::Delete(const std::string& name, std::optional<uint64_t> if_generation) {
  return Begin({name, std::nullopt, if_generation}).status();
}

absl::StatusOr<std::span<const store::Change>> Transaction::Prepare(const Catalog& catalog,
                                                                    store::Store& store) {
  LUTD_RETURN_IF_ERROR(EndPut());
  if (changes_.empty()) return Invalid("a transaction needs at least one change");
  // The store checks these again. Checking first makes a patch of a table that has since changed
  // shape fail with ABORTED, and not as a patch of the wrong shape.
  for (const store::Change& change : changes_) {
    LUTD_RETURN_IF_ERROR(change.Check(catalog.GenerationOf(change.name)));
  }
  for (store::Change& change : changes_) {
    Draft& draft = drafts_.at(change.name);
    if (change.origin && change.origin != Origin::kPut) {
      const Version& current = *catalog.tables.at(change.name).version;
      const auto version = Derive(change.name, draft, current, store);
      if (!version.ok()) return AboutTable(change.name, version.status());
      draft.version = *version;
    }
    change.data = draft.version;
  }
  return changes_;
}

CatalogEdits Transaction::EditsAt(uint64_t generation) const {
  CatalogEdits edits;
  for (const auto& [name, draft] : drafts_) edits[name] = {draft.version, generation};
  return edits;
}

absl::StatusOr<Transaction::Draft*> Transaction::Begin(store::Change change) {
  LUTD_RETURN_IF_ERROR(EndPut());
  LUTD_RETURN_IF_ERROR(CheckName(change.name));
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the number of changes", changes_.size() + 1, kMaxChangesPerTransaction));
  const auto [draft, is_new] = drafts_.emplace(change.name, Draft{});
  if (!is_new)
    return AboutTable(change.name, Invalid("a transaction may change a table only once"));
  changes_.push_back(std::move(change));
  return &draft->second;
}

absl::Status Transaction::EndPut() {
  const std::shared_ptr<Version> version = std::move(filling_);
  if (!version) return absl::OkStatus();
  absl::Status status = CheckLength(version->spec(), version->filled_bytes());
  status.Update(CheckCrc32(version->crc32(), expected_crc32_));
  return AboutTable(changes_.back().name, status);
}

absl::StatusOr<std::shared_ptr<const Version>> Transaction::Derive(const std::string& name,
                                                                   Draft& draft,
                                                                   const Version& current,
                                                                   store::Store& store) {
  if (draft.patch) {
    LUTD_RETURN_IF_ERROR(draft.patch->FitTo(current.spec()));
    return loader_->Copy(current, &*draft.patch);
  }
  if (!manifest_) {
    LUTD_ASSIGN_OR_RETURN(manifest_, store.List());
  }
  LUTD_ASSIGN_OR_RETURN(const uint64_t generation,
                        ChooseGeneration(manifest_->tables[name], draft.earlier_generation));
  return loader_->Load({name, generation});
}

}  // namespace lutd::engine
