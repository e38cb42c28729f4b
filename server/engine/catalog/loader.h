// Brings versions into device memory, from a client, from the store or from another version.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/catalog/patch.h"
#include "server/engine/catalog/recent_catalogs.h"
#include "server/engine/catalog/version.h"
#include "server/engine/memory/master_copier.h"
#include "server/store/store.h"

namespace lutd::engine {

// Thread-safe. If memory is short, it drops replaced versions early to fit a new one.
class Loader {
 public:
  // Gives the row of each key in a table of the current catalog, or -1.
  using KeyFinder = std::function<absl::StatusOr<std::vector<int32_t>>(const std::string& name,
                                                                       const TensorView&)>;

  Loader(VersionAllocator& versions, RecentCatalogs& catalogs, store::Store& store,
         MasterCopier& copier, KeyFinder find)
      : versions_(versions),
        catalogs_(catalogs),
        store_(store),
        copier_(copier),
        find_(std::move(find)) {}

  // Checks the header, and returns an empty version.
  absl::StatusOr<std::shared_ptr<Version>> Reserve(const store::TableHeader& header);

  // Finds the rows of a patch by key, unless it has those of this version already. If `table` has
  // been replaced meanwhile, they are of no use, but nor will it ever be patched.
  absl::Status FindRows(Patch& patch, const std::string& name, const Table& table);

  // In both, only the chunks that differ pass through the host, and the data of the result is a
  // `Version`. `Load` copies nothing if the store has kept that very version in device memory.
  absl::StatusOr<store::Contents> Apply(Patch& patch, const std::string& name, const Table& table);
  absl::StatusOr<store::Contents> Load(const store::VersionKey& key, const Catalog& catalog);

  // To catch up, a replica must hold its current tables and all their replacements at once. Gives
  // ABORTED if those never fit but the manifest's tables alone would, so that only a restart helps.
  absl::Status CheckNoRestartWouldHelp(const store::Manifest& manifest);

 private:
  // Returns a version that lacks only the differences. It has the base's index, if it can.
  absl::StatusOr<std::shared_ptr<Version>> CopyBase(const store::TableHeader& header,
                                                    const store::Contents& contents);

  VersionAllocator& versions_;
  RecentCatalogs& catalogs_;
  store::Store& store_;
  MasterCopier& copier_;
  KeyFinder find_;
};

// The version behind data that is in device memory. Null for other data.
inline std::shared_ptr<const Version> AsVersion(
    const std::shared_ptr<const store::TableData>& data) {
  return std::dynamic_pointer_cast<const Version>(data);
}

// The entry that takes that name's place in the catalog at `generation`. The data of `contents` is
// a `Version`, or null for a deletion, and its index is its own.
Table NextTable(const Catalog& catalog, const std::string& name, uint64_t generation,
                const store::Contents& contents);

}  // namespace lutd::engine
