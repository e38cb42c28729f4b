// The store that keeps tables in a folder, and syncs each transaction before it accepts it.
#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "server/store/sql_store.h"

namespace lutd::store {

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& folder,
                                                       const SqlOptions& options = {});

}  // namespace lutd::store
