// Reading and writing files, and the wording of what goes wrong with them.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/sizes.h"

namespace lutd::formats {

std::string AtLine(uint64_t line, const auto&... words) {
  return absl::StrCat("line ", line, ": ", words...);
}

// Says which file an error is about. Leaves OK alone.
inline absl::Status AboutFile(const std::filesystem::path& path, const absl::Status& status) {
  return WithPrefix(status, Quote(path.native()), ": ");
}

inline absl::Status LastSystemError() {
  return {absl::ErrnoToStatusCode(errno), std::generic_category().message(errno)};
}

// A pipe has no size, and counts as UINT64_MAX.
inline uint64_t SizeOfFile(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::file_size(path, ignored);
}

// Reads until `into` has `size_bytes`. It grows as bytes arrive, so a false size costs no memory.
absl::Status ReadExactly(std::istream& file, uint64_t size_bytes, const char* what, auto& into) {
  while (into.size() < size_bytes) {
    const uint64_t before = into.size();
    into.resize(before + std::min(size_bytes - before, 4 * kMiB));
    file.read(reinterpret_cast<char*>(&into[before]),
              static_cast<std::streamsize>(into.size() - before));
    if (file.bad()) return LastSystemError();
    if (file.eof()) {
      return Invalid("it is cut short: its ", what, " takes ", size_bytes, " bytes, and ",
                     before + file.gcount(), " are there");
    }
  }
  return absl::OkStatus();
}

// Whether the path names something that can only be written in place, such as a pipe or a device.
bool IsSpecialFile(const std::filesystem::path& path);

// Replaces the file with what `write` puts on the stream that it is given. That goes to a new file
// in the same folder first, so an error or a crash leaves the old one as it was.
absl::Status TryWriteFile(const std::filesystem::path& path,
                          absl::FunctionRef<absl::Status(std::ostream&)> write);

// The same, for a `write` that cannot fail unless the stream does.
absl::Status WriteFile(const std::filesystem::path& path, const auto& write) {
  return TryWriteFile(path, [&](std::ostream& file) {
    write(file);
    return absl::OkStatus();
  });
}

}  // namespace lutd::formats
