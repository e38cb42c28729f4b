// Which versions of a table a store keeps, and the rules by which a change alters that.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/info.h"
#include "server/store/table_data.h"

namespace lutd::store {

using Time = decltype(VersionInfo::commit_time);
inline Time Now() { return floor<Time::duration>(Time::clock::now()); }

struct Retention {
  uint32_t versions = 4;  // A table's newest versions, and as many of its puts.
  std::chrono::milliseconds deleted = std::chrono::days(7);

  bool operator==(const Retention&) const = default;
};

struct Change {
  std::string name;
  std::optional<Origin> origin;  // None for a delete.
  std::optional<uint64_t> if_generation = std::nullopt;
  bool purge = false;  // For a delete.
  // The new version. Its index is that of the version which a rollback goes back to, and otherwise
  // that of the table's current one, if it has one.
  Contents contents = {};
  std::vector<uint64_t> set_aside = {};  // The generations of versions that were found damaged.
};

struct KeptVersion {
  uint64_t generation;
  Origin origin;
  uint64_t end_generation = 0;  // That replaced or deleted it; 0 if it is the current one.
  bool is_set_aside = false;    // Only a purge removes it.
};

struct History {
  bool is_live() const { return !versions.empty() && versions.back().end_generation == 0; }
  // The table's, or 0 if it does not exist.
  uint64_t generation() const { return is_live() ? versions.back().generation : 0; }
  bool HasExpired(Time now, const Retention& retention) const {
    return deleted_at && *deleted_at <= now - retention.deleted;
  }

  // Whether the change may apply.
  absl::Status Check(const Change& change) const;

  // Applies a change that has passed its check. Returns the generations of the versions that are
  // no longer kept.
  std::vector<uint64_t> Apply(const Change& change, uint64_t new_generation, Time now,
                              const Retention& retention);

  // Returns the generation of the version that the table had at the catalog's generation `at`, or
  // for 0, before its last change. NOT_FOUND unless that very version is kept.
  absl::StatusOr<uint64_t> VersionAt(uint64_t at) const;

  // Whether patches and rollbacks leave `versions[i]` alone: a put, or the version before one.
  bool IsProtected(size_t i) const;

  std::vector<KeptVersion> versions = {};  // Oldest first.
  // Set while the table is deleted. It lies far ahead if a version is set aside.
  std::optional<Time> deleted_at = std::nullopt;
  // The generations from and to which the catalog has jumped while the table existed. What the
  // table was in between is unknown: a restore may have lost those transactions.
  std::vector<std::pair<uint64_t, uint64_t>> jumps = {};
  // Of the put that began this history, or 0 if that is unknown. Whatever had the table's name
  // before then has been erased.
  uint64_t first_generation = 0;
};

absl::Status CheckTableCount(uint64_t tables);

}  // namespace lutd::store
