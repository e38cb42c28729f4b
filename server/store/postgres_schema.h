// The schema `lutd` in PostgreSQL: makes it, and migrates it.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/store/database.h"
#include "server/store/sql_store.h"

namespace lutd::store {

// Whether the schema has no need of `PrepareSchema`. It waits for no lock.
absl::StatusOr<bool> IsSchemaPrepared(Database& db);

// Makes an empty catalog if there is none, or migrates one of format 1, in one transaction. It
// waits for as long as another replica does either.
absl::Status PrepareSchema(Database& db, const SqlOptions& options);

// 0 if the catalog has no row.
absl::StatusOr<uint64_t> ReadSchemaFormat(Database& db);

}  // namespace lutd::store
