// The folder of the store in SQLite: its lock, and the files in it, which only their owner can
// read.
#pragma once

#include <filesystem>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/file_descriptor.h"
#include "common/sizes.h"

namespace lutd::store {

// The room that SQLite's journal holds on to, so that a small transaction works on a full disk.
inline constexpr uint64_t kJournalReserveBytes = 512 * kKiB;

class StoreFolder {
 public:
  // Takes the folder's lock. Makes the folder, unless it must hold a database. Refuses one that
  // holds no database but something that looks like a backup.
  static absl::StatusOr<StoreFolder> Open(const std::filesystem::path& path, bool needs_database);

  const std::filesystem::path& path() const { return path_; }
  // With any link followed, as SQLite does to find the journal.
  const std::filesystem::path& database() const { return database_; }
  bool has_database() const;

  // Has `fill` build a database in an empty file, and then puts that in place of the one there may
  // be. So a crash leaves the old database or the new one, and an empty lutd.db is always damage.
  absl::Status ReplaceDatabase(
      absl::FunctionRef<absl::Status(const std::filesystem::path& draft)> fill) const;

  // Overwrites the journal's copies of old pages with zeros, up to its reserve. The caller has the
  // database open for reading, so no transaction needs them.
  absl::Status WipeJournal() const;

 private:
  StoreFolder(std::filesystem::path path, std::filesystem::path database, FileDescriptor lock)
      : path_(std::move(path)), database_(std::move(database)), lock_(std::move(lock)) {}

  std::filesystem::path Beside(const char* suffix) const { return database_.string() + suffix; }

  std::filesystem::path path_;
  std::filesystem::path database_;
  FileDescriptor lock_;
};

}  // namespace lutd::store
