// A file for a test to write and read back.
#pragma once

#include <unistd.h>

#include <fstream>
#include <iterator>
#include <string>

#include "lutd/files.h"
#include "tests/support/assertions.h"

namespace lutd::test {

class ScratchFile {
 public:
  explicit ScratchFile(const std::string& extension)
      : path_(testing::TempDir() + std::to_string(getpid()) + extension) {}
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { std::filesystem::remove(path_); }

  const std::filesystem::path& path() const { return path_; }

  absl::StatusOr<FileContents> Read(const std::string& bytes,
                                    const ReadOptions& options = {}) const {
    std::ofstream(path_, std::ios::binary) << bytes;
    return ReadTensors(path_, options);
  }

  NamedTensor First(const std::string& bytes, const ReadOptions& options = {}) const {
    return Must(Read(bytes, options)).tensors.at(0);
  }

  testing::AssertionResult Refuses(const std::string& bytes, const std::string& message,
                                   const ReadOptions& options = {}) const {
    return Fails(Read(bytes, options), kInvalidArgument, message);
  }

  // Gives the bytes that were written.
  std::string Write(const TensorView& tensor, const Grid& grid = {}) const {
    Must(WriteTensor(path_, "t", tensor, grid));
    std::ifstream file(path_, std::ios::binary);
    return {std::istreambuf_iterator(file), {}};
  }

 private:
  const std::filesystem::path path_;
};

}  // namespace lutd::test
