// Repairs a store whose tables are damaged, for --recover.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/macros.h"
#include "server/store/store.h"

namespace lutd::store {

struct Repair {
  std::string name;
  uint64_t restored_generation;  // 0 if no version was whole.
  std::vector<uint64_t> set_aside;
};

// Reads all of the version. Returns no data if it is damaged.
inline absl::StatusOr<Contents> OpenIfWhole(Store& store, const VersionKey& key) {
  absl::StatusOr<Contents> contents = store.Open(key, {});
  absl::Status status = contents.status();
  if (status.ok()) {
    const auto ignore = [](const auto&... /*extent*/) { return absl::OkStatus(); };
    status = contents->data->ForEach(Extents::All(contents->data->size_bytes()), ignore);
  }
  if (absl::IsDataLoss(status)) return Contents{};
  LUTD_RETURN_IF_ERROR(status);
  return contents;
}

// In one transaction, rolls each damaged table back to its newest whole version, or deletes it.
// Either way its damaged versions are set aside.
inline absl::StatusOr<std::vector<Repair>> RepairTables(Store& store) {
  std::vector<Change> changes;
  std::vector<Repair> repairs;
  {
    // Only reads, since SQLite lets a transaction that has met a damaged page write no more.
    LUTD_ASSIGN_OR_RETURN(const Store::Isolation reading, store.Isolate(Store::Access::kRead));
    LUTD_ASSIGN_OR_RETURN(const Manifest manifest, store.List());
    for (const auto& [name, generation] : manifest.tables) {
      LUTD_ASSIGN_OR_RETURN(const History history, store.HistoryOf(name));
      Change change{name, std::nullopt, generation};
      uint64_t restored = 0;
      for (size_t i = history.versions.size(); i-- > 0 && restored == 0;) {
        const uint64_t candidate = history.versions[i].generation;
        LUTD_ASSIGN_OR_RETURN(change.contents, OpenIfWhole(store, {name, candidate}));
        if (change.contents.data) {
          restored = candidate;
          change.origin = Origin::kRollback;
        } else {
          change.set_aside.push_back(candidate);
        }
      }
      if (change.set_aside.empty()) continue;
      repairs.push_back({name, restored, change.set_aside});
      changes.push_back(std::move(change));
    }
  }
  if (!changes.empty()) LUTD_RETURN_IF_ERROR(store.Commit(changes).status());
  return repairs;
}

}  // namespace lutd::store
