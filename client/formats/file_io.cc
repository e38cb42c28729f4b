#include "client/formats/file_io.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/file_descriptor.h"
#include "common/macros.h"
#include "common/random_id.h"

namespace lutd::formats {
namespace {

absl::Status WriteInPlace(const std::filesystem::path& path,
                          absl::FunctionRef<absl::Status(std::ostream&)> write) {
  std::ofstream file(path, std::ios::binary);
  if (!file) return LastSystemError();
  LUTD_RETURN_IF_ERROR(write(file));
  file.close();
  return file ? absl::OkStatus() : LastSystemError();
}

}  // namespace

absl::Status CheckInflation(uint64_t inflated_bytes, uint64_t file_bytes, const char* advice) {
  constexpr uint64_t kAlwaysAllowedBytes = 256 * kMiB;
  constexpr uint64_t kMaxRatio = 100;
  const uint64_t limit = std::max(kAlwaysAllowedBytes, SaturatingMultiply(file_bytes, kMaxRatio));
  if (inflated_bytes <= limit) return absl::OkStatus();
  return MakeError(ErrorReason::kLimitExceeded, "it would inflate to ", inflated_bytes,
                   " bytes, and the limit for a file of its size is ", limit, "; ", advice);
}

absl::StatusOr<std::string> ReadAll(std::istream& file, uint64_t size_bytes) {
  std::string bytes;
  if (size_bytes != UINT64_MAX) bytes.reserve(size_bytes);
  std::array<char, 64 * kKiB> piece;
  while (file) {
    file.read(piece.data(), piece.size());
    bytes.append(piece.data(), file.gcount());
  }
  if (file.bad()) return LastSystemError();
  return bytes;
}

bool IsSpecialFile(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  return exists(status) && !is_regular_file(status);
}

absl::Status TryWriteFile(const std::filesystem::path& path,
                          absl::FunctionRef<absl::Status(std::ostream&)> write) {
  if (IsSpecialFile(path)) return WriteInPlace(path, write);
  // A link stays a link, and a file that is there keeps its permissions and their protection.
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical("." / path, error);
  if (error) return ToStatus(error);
  struct stat old{};
  const bool is_replaced = stat(target.c_str(), &old) == 0;
  if (is_replaced && access(target.c_str(), W_OK) != 0) return LastSystemError();

  const std::filesystem::path folder = target.parent_path();
  const std::filesystem::path partial = folder / ("lutd-" + RandomId() + ".partial");
  const FileDescriptor fd(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               is_replaced ? S_IRUSR | S_IWUSR : DEFFILEMODE));
  if (fd.get() < 0) return LastSystemError();
  absl::Cleanup discard = [&] { unlink(partial.c_str()); };
  LUTD_RETURN_IF_ERROR(WriteInPlace(partial, write));
  // Only root may give a file away, so failing that, it keeps the group if it can.
  if (is_replaced && (fchown(fd.get(), old.st_uid, old.st_gid) == 0 ||
                      fchown(fd.get(), static_cast<uid_t>(-1), old.st_gid) == 0)) {
    fchmod(fd.get(), old.st_mode & ACCESSPERMS);
  }
  if (fsync(fd.get()) != 0 || rename(partial.c_str(), target.c_str()) != 0) {
    return LastSystemError();
  }
  std::move(discard).Cancel();
  fsync(FileDescriptor(open(folder.c_str(), O_RDONLY | O_CLOEXEC)).get());  // Not all folders can.
  return absl::OkStatus();
}

}  // namespace lutd::formats
