// The folder that `--data-dir` names, and the database in it. docs/storage.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "common/file_descriptor.h"
#include "server/store/database.h"
#include "server/store/manifest.h"

namespace lutd {

inline constexpr uint64_t kFormatVersion = 1;

struct DataFolder {
  // Makes the folder and an empty catalog if there is none. Fails if another daemon has the folder,
  // or if the file is not in a format that this release knows, and then leaves it as it is.
  static absl::StatusOr<DataFolder> Open(const std::filesystem::path& path);

  FileDescriptor lock;
  Database database;
};

// SQLite has no checksums. Without this one, a damaged page could hide a table's newest version.
uint32_t ChecksumOf(const std::string& catalog_id, const Manifest& manifest);

}  // namespace lutd
