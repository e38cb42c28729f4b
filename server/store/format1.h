// Reads a store of format 1, in which each version had all its chunks to itself.
#pragma once

#include "absl/status/statusor.h"
#include "server/store/catalog_rows.h"
#include "server/store/database.h"

namespace lutd::store {

// Copies every version, from the SQL tables `catalog_1`, `versions_1` and `chunks_1` of `from` to
// the empty tables of `to`, which may be the same database. What is damaged stays so, for --recover
// to deal with. Returns the catalog's row, for the caller to write.
absl::StatusOr<CatalogRow> MigrateFormat1(Database& from, Database& to);

}  // namespace lutd::store
