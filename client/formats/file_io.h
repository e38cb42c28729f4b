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
#include "absl/status/statusor.h"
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

inline absl::Status ToStatus(std::error_code error) {
  return {absl::ErrnoToStatusCode(error.value()), error.message()};
}

inline absl::Status LastSystemError() { return ToStatus({errno, std::generic_category()}); }

inline absl::Status CutShort(const char* what, uint64_t size_bytes, uint64_t present_bytes) {
  return Invalid("it is cut short: its ", what, " takes ", size_bytes, " bytes, and ",
                 present_bytes, " are there");
}

// Refuses a small file that would unpack to very much. `advice` says how else to give the data.
absl::Status CheckInflation(uint64_t inflated_bytes, uint64_t file_bytes, const char* advice);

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
    if (file.eof()) return CutShort(what, size_bytes, before + file.gcount());
  }
  return absl::OkStatus();
}

// `size_bytes`, as SizeOfFile gives it, spares the copies of a string that grows.
absl::StatusOr<std::string> ReadAll(std::istream& file, uint64_t size_bytes = UINT64_MAX);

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
