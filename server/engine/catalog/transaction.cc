#include "server/engine/catalog/transaction.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/schemas.h"
#include "lutd/limits.h"

namespace lutd::engine {
namespace {

// Whether `next` is plain bytes with the width of the packed rows of `current`. Nothing in packed
// rows says that they are, so those that were read back and put again as they came look like this.
bool LooksPacked(const store::TableHeader& next, const store::TableHeader& current) {
  return current.schema.quantization != Quantization::kNone &&
         next.schema.quantization == Quantization::kNone && next.spec.dtype == DType::kUint8 &&
         next.spec.row_bytes() == current.spec.row_bytes();
}

}  // namespace

absl::Status Transaction::Put(const PutSpec& put) {
  LUTD_ASSIGN_OR_RETURN(Draft* const draft, Begin(put.name, Origin::kPut, put.condition));
  if (put.drop_grid && !put.grid.axes.empty()) {
    return AboutTable(put.name, Invalid("a put cannot both have a grid and set drop_grid"));
  }
  if (put.drop_keys && put.schema.has_keys()) {
    return AboutTable(put.name, Invalid("a put cannot both have keys and set drop_keys"));
  }
  draft->drop_grid = put.drop_grid;
  draft->drop_keys = put.drop_keys;
  const auto version = loader_->Reserve({put.spec, put.grid, put.hot, put.schema});
  if (!version.ok()) return AboutTable(put.name, version.status());
  changes_.back().contents.data = filling_ = *version;
  expected_crc32_ = put.crc32;
  return absl::OkStatus();
}

absl::Status Transaction::Append(std::span<const std::byte> bytes) {
  if (!filling_) return Invalid("table data must follow a put");
  return AboutTable(changes_.back().name, filling_->Append(bytes));
}

absl::Status Transaction::PatchRows(const PatchSpec& patch) {
  LUTD_ASSIGN_OR_RETURN(Draft* const draft, Begin(patch.name, Origin::kPatch, patch.condition));
  absl::Status status = CheckPatch(patch.indices, patch.rows, patch_bytes_);
  status.Update(CheckCrc32(Crc32(patch.rows.bytes), patch.crc32));
  if (status.ok()) draft->patch.emplace(patch.indices, patch.rows);
  return AboutTable(patch.name, status);
}

absl::Status Transaction::RollBack(const std::string& name, uint64_t generation,
                                   const Condition& condition) {
  LUTD_ASSIGN_OR_RETURN(Draft* const draft, Begin(name, Origin::kRollback, condition));
  draft->earlier_generation = generation;
  return absl::OkStatus();
}

absl::Status Transaction::Delete(const std::string& name, const Condition& condition, bool purge) {
  LUTD_RETURN_IF_ERROR(Begin(name, std::nullopt, condition).status());
  changes_.back().purge = purge;
  return absl::OkStatus();
}

std::vector<std::string> Transaction::PurgedNames() const {
  std::vector<std::string> names;
  for (const store::Change& change : changes_) {
    if (change.purge) names.push_back(change.name);
  }
  return names;
}

absl::Status Transaction::FindRows(const Catalog& catalog) {
  for (auto& [name, draft] : drafts_) {
    const auto table = catalog.tables.find(name);
    if (!draft.patch || table == catalog.tables.end()) continue;
    const absl::Status status = loader_->FindRows(*draft.patch, name, table->second);
    // Prepare explains any other failure, which may come from a change to the table just now.
    if (ReasonOf(status) == ErrorReason::kBusy) return AboutTable(name, status);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<const store::Change>> Transaction::Prepare(const Catalog& catalog,
                                                                    store::Store& store) {
  if (changes_.empty()) return Invalid("a transaction needs at least one change");
  // The store checks these again. Checking first makes a patch of a table that has since changed
  // shape fail with ABORTED, and not as a patch of the wrong shape.
  for (const store::Change& change : changes_) {
    LUTD_ASSIGN_OR_RETURN(const store::History history, store.HistoryOf(change.name));
    LUTD_RETURN_IF_ERROR(history.Check(change));
  }
  for (store::Change& change : changes_) {
    if (!change.origin) continue;
    absl::StatusOr<store::Contents> contents = Build(change, catalog, store);
    if (!contents.ok()) return AboutTable(change.name, contents.status());
    change.contents = *std::move(contents);
  }
  return changes_;
}

CatalogEdits Transaction::EditsOf(const Catalog& catalog, const store::Committed& committed) const {
  CatalogEdits edits;
  for (size_t i = 0; i < changes_.size(); ++i) {
    store::Contents contents = changes_[i].contents;
    contents.index = committed.indexes[i];
    edits[changes_[i].name] = NextTable(catalog, changes_[i].name, committed.generation, contents);
  }
  return edits;
}

absl::StatusOr<Transaction::Draft*> Transaction::Begin(const std::string& name,
                                                       std::optional<Origin> origin,
                                                       const Condition& condition) {
  LUTD_RETURN_IF_ERROR(EndPut());
  LUTD_RETURN_IF_ERROR(CheckName(name));
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the number of changes", changes_.size() + 1, kMaxChangesPerTransaction));
  const auto [draft, is_new] = drafts_.emplace(name, Draft{});
  if (!is_new) return AboutTable(name, Invalid("a transaction may change a table only once"));
  const uint64_t required = condition.generation.value_or(0);
  if (required != 0 && !condition.catalog_id.empty() && condition.catalog_id != *catalog_id_) {
    return absl::AbortedError(
        absl::StrCat("table ", Quote(name), " is in catalog ", Quote(*catalog_id_),
                     ", but the change requires generation ", required, " of catalog ",
                     Quote(condition.catalog_id), "; read the table again"));
  }
  changes_.push_back({name, origin, condition.generation});
  return &draft->second;
}

absl::Status Transaction::EndPut() {
  const std::shared_ptr<Version> version = std::move(filling_);
  if (!version) return absl::OkStatus();
  absl::Status status =
      CheckDataLength(version->spec(), version->schema(), version->filled_bytes());
  status.Update(CheckCrc32(version->crc32(), expected_crc32_));
  if (status.ok()) status = version->IndexKeys();
  return AboutTable(changes_.back().name, status);
}

absl::StatusOr<store::Contents> Transaction::Build(const store::Change& change,
                                                   const Catalog& catalog, store::Store& store) {
  Draft& draft = drafts_.at(change.name);
  if (draft.patch) return loader_->Apply(*draft.patch, change.name, catalog.tables.at(change.name));
  if (change.origin == Origin::kRollback) {
    if (draft.earlier_generation > catalog.generation) {
      return absl::NotFoundError(absl::StrCat("there is no generation ", draft.earlier_generation,
                                              " yet; the catalog is at ", catalog.generation));
    }
    LUTD_ASSIGN_OR_RETURN(const store::History history, store.HistoryOf(change.name));
    LUTD_ASSIGN_OR_RETURN(const uint64_t generation, history.VersionAt(draft.earlier_generation));
    return loader_->Load({change.name, generation}, catalog);
  }
  const store::Contents current = catalog.ContentsOf(change.name);
  if (current.data && !current.data->header().grid.axes.empty() &&
      change.contents.data->header().grid.axes.empty() && !draft.drop_grid) {
    return absl::FailedPreconditionError(
        "it has a grid, and the put has none; give the grid again, or let it go with drop_grid "
        "(lutctl's --drop-grid)");
  }
  if (current.data && current.data->header().schema.has_keys() &&
      !change.contents.data->header().schema.has_keys() && !draft.drop_keys) {
    return absl::FailedPreconditionError(
        "it has keys, and the put has none; give keys again, or let them go with drop_keys "
        "(lutctl's --drop-keys)");
  }
  if (current.data && LooksPacked(change.contents.data->header(), current.data->header())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it is quantised, and the put has plain uint8 rows as wide as its packed ones; if they "
        "are packed, say so with packed (lutctl's --packed ",
        std::string(NameOf(current.data->header().schema.quantization)),
        "), and if they really are plain bytes, delete the table first"));
  }
  return store::Contents{change.contents.data, current.index};
}

}  // namespace lutd::engine
