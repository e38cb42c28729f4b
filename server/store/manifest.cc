#include "server/store/manifest.h"

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/random_id.h"
#include "lutd/limits.h"

namespace lutd::store {

absl::Status Change::Check(uint64_t table_generation) const {
  if (if_generation && *if_generation != table_generation) {
    const auto state = [](uint64_t of) {
      return of == 0 ? "absent" : absl::StrCat("at generation ", of);
    };
    return absl::AbortedError(absl::StrCat("table ", Quote(name), " is ", state(table_generation),
                                           ", but the change requires it to be ",
                                           state(*if_generation)));
  }
  return table_generation == 0 && origin != Origin::kPut ? NoSuchTable(name) : absl::OkStatus();
}

absl::StatusOr<std::vector<VersionKey>> Manifest::Advance(std::span<const Change> changes,
                                                          uint32_t keep_versions) {
  uint64_t count = tables.size();
  for (const Change& change : changes) {
    const auto table = tables.find(change.name);
    const bool exists = table != tables.end();
    LUTD_RETURN_IF_ERROR(change.Check(exists ? table->second.back() : 0));
    if (!change.origin) --count;
    if (!exists) ++count;
  }
  if (count > kMaxTables) {
    return MakeError(ErrorReason::kLimitExceeded, "the transaction would leave ", count,
                     " tables; the limit is ", kMaxTables);
  }

  ++generation;
  std::vector<VersionKey> dropped;
  for (const Change& change : changes) {
    std::vector<uint64_t>& kept = tables[change.name];
    if (change.origin) kept.push_back(generation);
    for (; kept.size() > (change.origin ? keep_versions : 0); kept.erase(kept.begin())) {
      dropped.push_back({change.name, kept.front()});
    }
    if (kept.empty()) tables.erase(change.name);
  }
  return dropped;
}

std::string NewCatalogId() { return RandomId().substr(0, 16); }

}  // namespace lutd::store
