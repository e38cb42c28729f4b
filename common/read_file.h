// Reading a small file whole, such as a key.
#pragma once

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/file_descriptor.h"

namespace lutd {

// The file may be a pipe. The error names the file, and never shows what is in it.
inline absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr size_t kMaxBytes = 16 << 20;
  const auto cannot = [&](int error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot read ", Quote(path), ": ", std::generic_category().message(error)));
  };
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) return cannot(errno);
  std::string text;
  for (std::array<char, 4096> buffer{}; text.size() <= kMaxBytes;) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size == 0) return text;
    if (size < 0) return cannot(errno);
    text.append(buffer.data(), size);
  }
  return cannot(EFBIG);
}

}  // namespace lutd
