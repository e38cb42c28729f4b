// The store that replicas share. PostgreSQL puts their transactions in order.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/sql_store.h"

namespace lutd::store {

// Makes an empty catalog if the database has none. A malformed URL is INVALID_ARGUMENT. Once the
// server is lost, the store refuses everything at once, until its feed has found the server again.
absl::StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url,
                                                         const SqlOptions& options = {});

}  // namespace lutd::store
