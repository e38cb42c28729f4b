#include "server/store/store_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/macros.h"

namespace lutd::store {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDatabaseName = "lutd.db";
constexpr const char* kJournalSuffix = "-journal";
constexpr const char* kDraftSuffix = "-draft";
constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;

absl::Status Cannot(const char* verb, const fs::path& path, int error = errno) {
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return MakeError(is_full ? ErrorReason::kOutOfCapacity : ErrorReason::kStoreUnavailable,
                   "cannot ", verb, " ", Quote(path.string()), ": ",
                   std::generic_category().message(error));
}

absl::Status Sync(const fs::path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.get() >= 0 && fsync(file.get()) == 0 ? absl::OkStatus() : Cannot("sync", path);
}

absl::Status MakeFolder(const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored)) return absl::OkStatus();
  LUTD_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return Cannot("make", path);
  return Sync(path.parent_path());
}

absl::StatusOr<FileDescriptor> OpenOrMake(const fs::path& path) {
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kPrivate));
  if (file.get() < 0) return Cannot("open", path);
  return file;
}

absl::StatusOr<FileDescriptor> LockFile(const fs::path& path) {
  LUTD_ASSIGN_OR_RETURN(FileDescriptor lock, OpenOrMake(path));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return Cannot("lock", path);
  return MakeError(ErrorReason::kStoreUnavailable, "it is in use by another lutd");
}

// Another user's file, which this one may use through its group, is fine while it is closed to the
// rest.
absl::Status MakePrivate(const fs::path& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0 || (file.st_mode & (S_IRWXG | S_IRWXO)) == 0 ||
      chmod(path.c_str(), file.st_mode & S_IRWXU) == 0 || (file.st_mode & S_IRWXO) == 0) {
    return absl::OkStatus();
  }
  return Cannot("keep other users from", path);
}

// Goes by the name too, since a backup may be compressed, packed, or an export.
bool LooksLikeBackup(const fs::path& path) {
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  for (const char* const suffix : {kJournalSuffix, kDraftSuffix}) {
    if (name == absl::StrCat(kDatabaseName, suffix)) return false;
  }
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return fs::exists(path / kDatabaseName, ignored);
  if (!fs::is_regular_file(path, ignored)) return false;
  std::array<char, 16> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size() - 1);
  static constexpr std::array kParts = {".db",  ".sql", ".bak", "backup", ".dump", ".lutd", ".tar",
                                        ".tgz", ".gz",  ".xz",  ".bz2",   ".zst",  ".zip",  ".7z"};
  const auto is_in_name = [&](const char* part) { return absl::StrContains(name, part); };
  return std::string_view(start.data()) == "SQLite format 3" ||
         std::ranges::any_of(kParts, is_in_name);
}

absl::Status CheckHoldsNoBackup(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!LooksLikeBackup(entry->path())) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "it holds ", Quote(entry->path().filename().string()), " but no ", kDatabaseName,
        "; to restore a backup, name its database ", kDatabaseName,
        " and start with --recover; to start empty, or to import an export, move it away"));
  }
  return error ? Cannot("list", folder, error.value()) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoreFolder> StoreFolder::Open(const fs::path& path, bool needs_database) {
  std::error_code error;
  // Absolute, since SQLite may take a relative path that starts with "file:" for a URI.
  fs::path folder = fs::absolute(path, error);
  if (error) return Cannot("find", path, error.value());
  fs::path database = folder / kDatabaseName;
  if (access(database.c_str(), R_OK | W_OK) != 0) {
    // A dangling link is an error: its target may be on a disk that is not mounted.
    if (const int cause = errno; cause != ENOENT || fs::is_symlink(database, error)) {
      return Cannot("use", database, cause);
    }
    if (fs::exists(folder, error)) LUTD_RETURN_IF_ERROR(CheckHoldsNoBackup(folder));
    if (needs_database) {
      return absl::FailedPreconditionError(
          absl::StrCat("it holds no ", kDatabaseName, ", so there is nothing for --recover to do"));
    }
    LUTD_RETURN_IF_ERROR(MakeFolder(folder));
  }
  folder = fs::canonical(folder, error);
  if (!error) database = fs::weakly_canonical(database, error);
  if (error) return Cannot("find", path, error.value());

  LUTD_ASSIGN_OR_RETURN(FileDescriptor lock, LockFile(folder / "lock"));
  StoreFolder opened(folder, database, std::move(lock));
  unlink(opened.Beside(kDraftSuffix).c_str());
  LUTD_RETURN_IF_ERROR(MakePrivate(folder / "lock"));
  for (const char* const suffix : {"", kJournalSuffix, "-wal", "-shm"}) {
    LUTD_RETURN_IF_ERROR(MakePrivate(opened.Beside(suffix)));
  }
  return opened;
}

bool StoreFolder::has_database() const { return access(database_.c_str(), F_OK) == 0; }

absl::Status StoreFolder::ReplaceDatabase(
    absl::FunctionRef<absl::Status(const fs::path& draft)> fill) const {
  const fs::path draft = Beside(kDraftSuffix);
  absl::Status status = OpenOrMake(draft).status();
  if (status.ok()) status = fill(draft);
  if (status.ok()) status = Sync(draft);
  if (!status.ok()) {
    unlink(draft.c_str());
    return status;
  }
  // The old database's journal must never be played into the new one.
  unlink(Beside(kJournalSuffix).c_str());
  LUTD_RETURN_IF_ERROR(Sync(database_.parent_path()));
  if (rename(draft.c_str(), database_.c_str()) != 0) return Cannot("make", database_);
  return Sync(database_.parent_path());
}

absl::Status StoreFolder::WipeJournal() const {
  const fs::path path = Beside(kJournalSuffix);
  LUTD_ASSIGN_OR_RETURN(const FileDescriptor journal, OpenOrMake(path));
  // A write falls short only where the file would grow on a full disk, and no old page lies there.
  const std::vector<std::byte> zeros(kJournalReserveBytes);
  const ssize_t written = pwrite(journal.get(), zeros.data(), zeros.size(), 0);
  if (written < 0 || ftruncate(journal.get(), written) != 0 || fsync(journal.get()) != 0) {
    return Cannot("wipe", path);
  }
  return absl::OkStatus();
}

}  // namespace lutd::store
