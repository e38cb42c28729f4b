// The folder that `--data-dir` names, and the database in it. docs/storage.md has the format.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "common/file_descriptor.h"
#include "server/store/sqlite_database.h"

namespace lutd::store {

struct DataFolder {
  // Makes the folder and an empty catalog if there is none. Fails if another daemon has the folder,
  // or if the file is not in a format that this release knows, and then leaves it as it is.
  static absl::StatusOr<DataFolder> Open(const std::filesystem::path& path);

  FileDescriptor lock;
  SqliteDatabase database;
};

}  // namespace lutd::store
