// The store that keeps tables in a folder, and syncs each transaction before it accepts it.
#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "server/store/sql_store.h"

namespace lutd::store {

// Makes the folder and an empty catalog if there is none. Fails if another daemon has the folder,
// or if the file is not in a format that this release knows, and then leaves it as it is.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& path,
                                                       const SqlOptions& options = {});

}  // namespace lutd::store
