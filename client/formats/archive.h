// Files that hold tensors by name. Each is listed and described first, so that only the tensors
// that are wanted, and within the limits, are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <istream>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "common/checks.h"

namespace lutd::formats {

// A file that lists more axes or tensors than these allow is refused as soon as that shows.
inline constexpr uint64_t kMaxListedRank = 64;  // NumPy's own limit.
inline absl::Status CheckListed(uint64_t tensors) {
  return CheckLimit("the number of tensors that it lists", tensors, uint64_t{1} << 19);
}

class Archive {
 public:
  virtual ~Archive() = default;

  virtual std::vector<std::string> Names() const = 0;

  // These take a position in Names, and their errors leave the tensor's name out. UNIMPLEMENTED
  // means that the tensor is sound, but that lutd has no dtype for it.
  virtual absl::StatusOr<TensorSpec> Describe(size_t index) = 0;
  virtual absl::StatusOr<Tensor> Read(size_t index) = 0;

 protected:
  static std::vector<std::string> NamesOf(const auto& tensors) {
    std::vector<std::string> names;
    names.reserve(tensors.size());
    for (const auto& tensor : tensors) names.push_back(tensor.name);
    return names;
  }
};

// `file` must be able to seek, and must outlive the archive.
absl::StatusOr<std::unique_ptr<Archive>> OpenSafetensors(std::istream& file);
// `file` holds the index that is at `path`.
absl::StatusOr<std::unique_ptr<Archive>> OpenShards(std::istream& file,
                                                    const std::filesystem::path& path);
absl::StatusOr<std::unique_ptr<Archive>> OpenNpz(const std::filesystem::path& path);

// Reads the source's tensor if it names one. Otherwise each that is left out gets a warning.
absl::StatusOr<FileContents> ReadArchive(Archive& archive, const Source& source, Wanted wanted);

}  // namespace lutd::formats
