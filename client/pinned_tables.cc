#include "lutd/pinned_tables.h"

#include "common/checks.h"
#include "common/macros.h"
#include "kernels/local/table.h"

namespace lutd {

absl::StatusOr<PinnedTables> PinnedTables::Create(Follower follower) {
  PinnedTables pinned(std::move(follower));
  pinned.originals_ = pinned.follower_.snapshot();
  pinned.copies_ = *pinned.originals_;
  for (auto& [name, table] : pinned.copies_.tables) {
    if (table.gpu() == nullptr) return Invalid("only tables on a GPU can be pinned");
    LUTD_ASSIGN_OR_RETURN(LocalTable::Builder copy, LocalTable::Builder::From(table, table.grid()));
    LUTD_ASSIGN_OR_RETURN(table, std::move(copy).Finish());
  }
  return pinned;
}

absl::Status PinnedTables::Refresh(CudaStream stream) {
  const std::shared_ptr<const TableSnapshot> newest = follower_.snapshot();
  for (const auto& [name, copy] : copies_.tables) {
    const auto table = newest->tables.find(name);
    if (table != newest->tables.end() && table->second.table_->IsAlike(*copy.table_)) continue;
    return AboutTable(
        name, absl::FailedPreconditionError(
                  "it has gone, or has another spec, schema or grid; pin and capture again"));
  }
  for (const auto& [name, copy] : copies_.tables) {
    const local::Table& table = *newest->tables.at(name).table_;
    if (&table == originals_->tables.at(name).table_.get()) continue;
    LUTD_RETURN_IF_ERROR(copy.table_->Overwrite(table, stream));
  }
  originals_ = newest;
  copies_.generation = newest->generation;
  return absl::OkStatus();
}

}  // namespace lutd
