// Which versions a store holds, and the rules by which a transaction changes that.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/info.h"
#include "server/store/table_data.h"

namespace lutd::store {

struct Change {
  // Whether the change may apply to a table at that generation, where 0 means that it is absent.
  absl::Status Check(uint64_t table_generation) const;

  std::string name;
  std::optional<Origin> origin;  // None for a delete.
  std::optional<uint64_t> if_generation = std::nullopt;
  std::shared_ptr<const TableData> data = nullptr;  // The whole new version, whatever its origin.
};

struct VersionKey {
  std::string name;
  uint64_t generation;

  std::strong_ordering operator<=>(const VersionKey&) const = default;
};

struct Manifest {
  // Goes to the next generation, or fails and stays as it is. The changes name different tables.
  // Returns the versions that are no longer kept.
  absl::StatusOr<std::vector<VersionKey>> Advance(std::span<const Change> changes,
                                                  uint32_t keep_versions);

  uint64_t generation = 0;
  // The generations of each table's versions, rising. The last is the current one.
  std::map<std::string, std::vector<uint64_t>, std::less<>> tables = {};
};

// Returns a random id, so that no two catalogs have the same.
std::string NewCatalogId();

}  // namespace lutd::store
