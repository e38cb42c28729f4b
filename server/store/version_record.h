// What a store writes about a version, beside its data. docs/storage.md has the format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lutd/info.h"
#include "server/store/store.h"

namespace lutd::store {

struct VersionRecord {
  // Fails with DATA_LOSS.
  static absl::StatusOr<VersionRecord> FromJson(std::string_view text);
  std::string ToJson() const;

  VersionKey key;
  Origin origin;
  StoredVersion::Time commit_time;
  TableHeader header;
  uint32_t crc32;  // Of the data.
};

}  // namespace lutd::store
