// Repairs a store whose tables are damaged, for --recover.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/macros.h"
#include "server/store/store.h"

namespace lutd::store {

struct Repair {
  std::string name;
  uint64_t restored_generation;  // 0 if no version was whole.
};

// Returns null if the version is damaged.
inline absl::StatusOr<std::shared_ptr<const TableData>> OpenIfWhole(Store& store,
                                                                    const VersionKey& key) {
  const absl::StatusOr<StoredVersion> version = store.Open(key);
  const auto ignore = [](const auto&... /*chunk*/) { return absl::OkStatus(); };
  const absl::Status status = version.ok() ? version->data->ForEachChunk(ignore) : version.status();
  if (absl::IsDataLoss(status)) return nullptr;
  LUTD_RETURN_IF_ERROR(status);
  return version->data;
}

// In one transaction, rolls each damaged table back to its newest whole version, or deletes it.
inline absl::StatusOr<std::vector<Repair>> RepairTables(Store& store) {
  LUTD_ASSIGN_OR_RETURN(const Store::Isolation writing, store.Isolate(Store::Access::kWrite));
  LUTD_ASSIGN_OR_RETURN(const Manifest manifest, store.List());
  std::vector<Change> changes;
  std::vector<Repair> repairs;
  for (const auto& [name, generations] : manifest.tables) {
    std::shared_ptr<const TableData> whole;
    auto newest = generations.rbegin();
    for (; newest != generations.rend(); ++newest) {
      LUTD_ASSIGN_OR_RETURN(whole, OpenIfWhole(store, {name, *newest}));
      if (whole) break;
    }
    if (newest == generations.rbegin()) continue;
    repairs.push_back({name, whole ? *newest : 0});
    changes.push_back(
        {name, whole ? std::optional(Origin::kRollback) : std::nullopt, std::nullopt, whole});
  }
  if (!changes.empty()) LUTD_RETURN_IF_ERROR(store.Commit(changes).status());
  return repairs;
}

}  // namespace lutd::store
