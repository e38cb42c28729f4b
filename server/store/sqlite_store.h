// The store that keeps tables in a folder, and syncs each transaction before it accepts it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace lutd {

struct SqliteOptions {
  uint32_t keep_versions = kDefaultKeepVersions;
  bool renew_catalog_id = false;  // For a folder that may have lost transactions, as a backup has.
};

// Checks the list of versions. Their data is checked as it is read.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& folder,
                                                       const SqliteOptions& options = {});

}  // namespace lutd
