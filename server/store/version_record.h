// The JSON texts that a SQL store writes about a version. docs/storage.md has the format.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lutd/grid.h"
#include "server/store/chunk_index.h"
#include "server/store/store.h"

namespace lutd::store {

// Reading fails with DATA_LOSS. Both readers also take a record of format 1, which holds the grid
// itself, and has no index.
struct VersionRecord {
  static absl::StatusOr<VersionRecord> FromJson(std::string_view text);
  std::string ToJson() const;

  VersionKey key;
  Origin origin;
  VersionSummary summary;
  IndexRoot root = {};
};

absl::StatusOr<Grid> GridFromJson(std::string_view text);
std::string GridToJson(const Grid& grid);

absl::StatusOr<History> HistoryFromJson(std::string_view text);
std::string HistoryToJson(const History& history);

}  // namespace lutd::store
