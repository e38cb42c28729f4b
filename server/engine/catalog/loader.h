// Brings versions into device memory, from a client, from the store or from another version.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/catalog/patch.h"
#include "server/engine/catalog/recent_catalogs.h"
#include "server/engine/catalog/version.h"
#include "server/store/store.h"

namespace lutd::engine {

// Thread-safe. If memory is short, it drops replaced versions early to fit a new one.
class Loader {
 public:
  Loader(VersionAllocator& versions, RecentCatalogs& catalogs, store::Store& store)
      : versions_(versions), catalogs_(catalogs), store_(store) {}

  // Checks the header, and returns an empty version.
  absl::StatusOr<std::shared_ptr<Version>> Reserve(const store::TableHeader& header);

  absl::StatusOr<std::shared_ptr<Version>> Copy(const store::TableData& source,
                                                const Patch* patch = nullptr);
  // Copies nothing if the store has kept the version in device memory.
  absl::StatusOr<std::shared_ptr<const Version>> Load(const store::VersionKey& key);

  // To catch up, a replica must hold its current tables and all their replacements at once. Gives
  // ABORTED if those never fit but the manifest's tables alone would, so that only a restart helps.
  absl::Status CheckNoRestartWouldHelp(const store::Manifest& manifest);

 private:
  VersionAllocator& versions_;
  RecentCatalogs& catalogs_;
  store::Store& store_;
};

}  // namespace lutd::engine
