// The store for tests that restart an engine.
#pragma once

#include <cstdlib>
#include <memory>

#include "server/store/sql_store.h"
#include "tests/support/scratch_folder.h"

namespace lutd::test {

// In the folder, unless LUTD_TEST_STORE has the URL of an empty database, which serves one test.
inline absl::StatusOr<std::unique_ptr<store::Store>> OpenLastingStore(
    const ScratchFolder& folder, const store::SqlOptions& options) {
  const char* const url = std::getenv("LUTD_TEST_STORE");
  return url != nullptr ? store::OpenPostgresStore(url, options)
                        : store::OpenSqliteStore(folder.path(), options);
}

}  // namespace lutd::test
