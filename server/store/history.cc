#include "server/store/history.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/checks.h"
#include "common/errors.h"
#include "lutd/limits.h"

namespace lutd::store {
namespace {

// The generation of the `count`th newest put, or 0 if there are fewer.
uint64_t NthNewestPut(const std::vector<KeptVersion>& versions, uint32_t count) {
  for (size_t i = versions.size(); i-- > 0;) {
    if (versions[i].origin == Origin::kPut && --count == 0) return versions[i].generation;
  }
  return 0;
}

}  // namespace

absl::Status History::Check(const Change& change) const {
  if (change.if_generation && *change.if_generation != generation()) {
    const auto state = [](uint64_t of) {
      return of == 0 ? "absent" : absl::StrCat("at generation ", of);
    };
    return absl::AbortedError(
        absl::StrCat("table ", Quote(change.name), " is ", state(generation()),
                     ", but the change requires it to be ", state(*change.if_generation)));
  }
  const bool takes_deleted = change.origin == Origin::kRollback || change.purge;
  if (is_live() || change.origin == Origin::kPut || (takes_deleted && !versions.empty())) {
    return absl::OkStatus();
  }
  return NoSuchTable(change.name);
}

std::vector<uint64_t> History::Apply(const Change& change, uint64_t new_generation, Time now,
                                     const Retention& retention) {
  if (is_live()) versions.back().end_generation = new_generation;
  for (KeptVersion& version : versions) {
    version.is_set_aside |= std::ranges::count(change.set_aside, version.generation) != 0;
  }
  std::vector<uint64_t> dropped;
  if (!change.origin) {
    deleted_at = std::ranges::any_of(versions, &KeptVersion::is_set_aside) ? Time::max() : now;
    if (!change.purge && !HasExpired(now, retention)) return dropped;
    for (const KeptVersion& version : versions) dropped.push_back(version.generation);
    *this = {};
    return dropped;
  }

  deleted_at.reset();
  if (versions.empty()) first_generation = new_generation;
  versions.push_back({new_generation, *change.origin});
  const uint64_t oldest_put =
      change.origin == Origin::kPut ? NthNewestPut(versions, retention.versions) : 0;
  std::vector<KeptVersion> kept;
  for (size_t i = 0; i < versions.size(); ++i) {
    const KeptVersion& version = versions[i];
    if (versions.size() - i <= retention.versions || version.is_set_aside ||
        (IsProtected(i) && version.generation >= oldest_put)) {
      kept.push_back(version);
    } else {
      dropped.push_back(version.generation);
    }
  }
  versions = std::move(kept);
  std::erase_if(jumps, [&](const auto& jump) { return jump.second < versions.front().generation; });
  return dropped;
}

bool History::IsProtected(size_t i) const {
  return versions[i].origin == Origin::kPut ||
         (i + 1 < versions.size() && versions[i + 1].origin == Origin::kPut);
}

absl::StatusOr<uint64_t> History::VersionAt(uint64_t at) const {
  if (versions.empty()) return absl::NotFoundError("no version is kept");
  const KeptVersion& last = versions.back();
  if (at == 0 && !is_live()) return last.generation;
  // A put may have followed a delete. The version before it is protected, so it is the right one.
  if (at == 0 && last.origin == Origin::kPut && versions.size() > 1) {
    return versions[versions.size() - 2].generation;
  }
  const uint64_t moment = at == 0 ? last.generation - 1 : at;
  for (const auto& [from, to] : jumps) {
    if (moment <= from || moment >= to) continue;
    return absl::NotFoundError(absl::StrCat(
        "generation ", moment, " is lost: the store was recovered at generation ", from));
  }
  for (const KeptVersion& version : versions) {
    const bool had_ended = version.end_generation != 0 && version.end_generation <= moment;
    if (version.generation <= moment && !had_ended) return version.generation;
  }
  if (at == 0 && versions.size() == 1) return absl::NotFoundError("no earlier version is kept");
  const auto number = [](std::string* text, const KeptVersion& version) {
    absl::StrAppend(text, version.generation);
  };
  return absl::NotFoundError(absl::StrCat("no version of generation ", moment, " is kept, only of ",
                                          absl::StrJoin(versions, ", ", number)));
}

absl::Status CheckTableCount(uint64_t tables) {
  if (tables <= kMaxTables) return absl::OkStatus();
  return MakeError(ErrorReason::kLimitExceeded, "the transaction would leave ", tables,
                   " tables; the limit is ", kMaxTables);
}

}  // namespace lutd::store
