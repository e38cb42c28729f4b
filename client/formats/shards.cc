// A checkpoint in several .safetensors files, whose index in JSON says which holds each tensor.
#include <algorithm>
#include <climits>
#include <fstream>
#include <map>
#include <utility>

#include "client/formats/archive.h"
#include "client/formats/file_io.h"
#include "client/formats/json_walk.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxIndexBytes = 100'000'000;  // As for a .safetensors header.

struct ShardedTensor {
  std::string name;
  std::string shard;
};

// An index comes with a download, so it must not be able to name any other file.
absl::Status CheckShardName(const std::string& name) {
  const fs::path path = name.size() < PATH_MAX ? name : "";
  if (name.find('\0') != std::string::npos || path.is_absolute() ||
      std::ranges::count(path, "..") != 0) {
    return Invalid("shard ", Quote(name), " is not a path within the index's folder");
  }
  if (FormatOf(path) != FileFormat::kSafetensors) {
    return Invalid("shard ", Quote(name), " is not a .safetensors file");
  }
  return absl::OkStatus();
}

// Returns the folders that a shard may be in, once all links are followed.
std::vector<fs::path> ShardFolders(const fs::path& index) {
  std::error_code ignored;
  const fs::path folder = fs::canonical(("." / index).parent_path(), ignored);
  std::vector<fs::path> folders = {folder, fs::canonical(index, ignored).parent_path()};
  // In Hugging Face's cache, CACHE/REPOSITORY/snapshots/ holds only links to the files. Those are
  // in REPOSITORY/blobs, or in CACHE/blobs if repositories can share them.
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "snapshots") continue;
    folders.push_back(above.parent_path() / "blobs");
    folders.push_back(above.parent_path().parent_path() / "blobs");
  }
  return folders;
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// Has one shard open at a time, and lists the tensors shard by shard.
class Shards final : public Archive {
 public:
  Shards(fs::path index, std::vector<ShardedTensor> tensors)
      : index_(std::move(index)), tensors_(std::move(tensors)) {
    std::ranges::stable_sort(tensors_, {}, &ShardedTensor::shard);
  }

  std::vector<std::string> Names() const override { return NamesOf(tensors_); }

  absl::StatusOr<TensorSpec> Describe(size_t index) override {
    LUTD_ASSIGN_OR_RETURN(const size_t position, Locate(tensors_[index]));
    return shard_->Describe(position);
  }

  absl::StatusOr<Tensor> Read(size_t index) override {
    LUTD_ASSIGN_OR_RETURN(const size_t position, Locate(tensors_[index]));
    return shard_->Read(position);
  }

 private:
  // Opens the tensor's shard, and returns its position there.
  absl::StatusOr<size_t> Locate(const ShardedTensor& tensor) {
    if (tensor.shard != shard_name_) {
      LUTD_RETURN_IF_ERROR(WithPrefix(Open(tensor.shard), "shard ", Quote(tensor.shard), ": "));
    }
    const auto found = positions_.find(tensor.name);
    if (found != positions_.end()) return found->second;
    return Invalid("it is not in shard ", Quote(tensor.shard), ", where the index puts it");
  }

  absl::Status Open(const std::string& name) {
    shard_name_.clear();
    positions_.clear();
    std::error_code error;
    const fs::path path = fs::canonical(index_.parent_path() / name, error);
    if (error) return ToStatus(error);
    const auto holds_it = [&](const fs::path& folder) { return IsWithin(path, folder); };
    if (std::ranges::none_of(ShardFolders(index_), holds_it)) {
      return Invalid("a link leads outside the index's folder, to ", Quote(path.native()),
                     "; to read that file, give it in place of the index");
    }
    if (IsSpecialFile(path)) return Invalid("it is not a regular file");
    file_ = std::ifstream(path, std::ios::binary);
    if (!file_) return LastSystemError();
    LUTD_ASSIGN_OR_RETURN(shard_, OpenSafetensors(file_));
    for (const std::string& tensor : shard_->Names()) {
      if (!positions_.emplace(tensor, positions_.size()).second) {
        return Invalid("it has two tensors named ", Quote(tensor));
      }
    }
    shard_name_ = name;
    return absl::OkStatus();
  }

  const fs::path index_;
  std::vector<ShardedTensor> tensors_;

  std::string shard_name_;  // Empty if none is open.
  std::ifstream file_;
  std::unique_ptr<Archive> shard_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> OpenShards(std::istream& file, const fs::path& path) {
  if (IsSpecialFile(path)) return Invalid("an index must be a regular file, beside its shards");
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of an index", SizeOfFile(path), kMaxIndexBytes));
  std::vector<ShardedTensor> tensors;
  const auto visit = [&](JsonPath keys, const Json& value) -> absl::Status {
    if (keys[0] != "weight_map" || (keys.size() == 1 && value.is_object())) return absl::OkStatus();
    if (keys.size() == 1 || !value.is_string()) {
      return Invalid("its weight_map must give the name of a file for each tensor");
    }
    tensors.push_back({keys[1], value.get<std::string>()});
    LUTD_RETURN_IF_ERROR(CheckShardName(tensors.back().shard));
    return CheckListed(tensors.size());
  };
  LUTD_RETURN_IF_ERROR(WalkJsonObject(file, kMaxIndexBytes, "it", visit));
  if (tensors.empty()) {
    return Invalid("it has no weight_map with tensors, as model.safetensors.index.json does");
  }
  return std::make_unique<Shards>(path, std::move(tensors));
}

}  // namespace lutd::formats
