#include "server/store/memory_store.h"

#include <map>
#include <string>
#include <vector>

#include "common/macros.h"
#include "common/mutex.h"

namespace lutd::store {
namespace {

class MemoryStore final : public Store {
 public:
  MemoryStore(uint32_t keep_versions, uint64_t max_replaced_bytes)
      : keep_versions_(keep_versions), max_replaced_bytes_(max_replaced_bytes) {}

  std::string catalog_id() const override { return catalog_id_; }

  absl::StatusOr<uint64_t> Generation() override {
    const MutexLock lock(mutex_);
    return manifest_.generation;
  }

  absl::StatusOr<Manifest> List() override {
    const MutexLock lock(mutex_);
    return manifest_;
  }

  absl::StatusOr<StoredVersion> Open(const VersionKey& key) override {
    const MutexLock lock(mutex_);
    const auto version = versions_.find(key);
    if (version == versions_.end()) return absl::NotFoundError("the version is not kept");
    return version->second;
  }

  absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) override {
    const MutexLock lock(mutex_);
    std::vector<VersionKey> replaced;
    for (const Change& change : changes) {
      const auto table = manifest_.tables.find(change.name);
      if (table != manifest_.tables.end()) replaced.push_back({change.name, table->second.back()});
    }
    LUTD_ASSIGN_OR_RETURN(const auto dropped, manifest_.Advance(changes, keep_versions_));
    for (const Change& change : changes) {
      if (!change.origin) continue;
      versions_.insert({{change.name, manifest_.generation},
                        {*change.origin, StoredVersion::Now(), change.data}});
    }
    for (const VersionKey& key : replaced) replaced_bytes_ += SizeOf(key);
    for (const VersionKey& key : dropped) Forget(key);
    for (const VersionKey& key : replaced) {
      // A version that is past the bound by itself goes first, so that it does not push out others.
      if (versions_.contains(key) && SizeOf(key) > max_replaced_bytes_) Shed(key);
    }
    while (replaced_bytes_ > max_replaced_bytes_) ShedOldestLocked();
    return manifest_.generation;
  }

  bool ShedOldest() override {
    const MutexLock lock(mutex_);
    return ShedOldestLocked();
  }

 private:
  uint64_t SizeOf(const VersionKey& key) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return versions_.at(key).data->header().spec.size_bytes();
  }

  void Forget(const VersionKey& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    replaced_bytes_ -= SizeOf(key);
    versions_.erase(key);
  }

  // Drops the version and the table's earlier ones, so that its history has no gaps.
  void Shed(const VersionKey& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::vector<uint64_t>& kept = manifest_.tables.at(key.name);
    for (; kept.front() <= key.generation; kept.erase(kept.begin())) {
      Forget({key.name, kept.front()});
    }
  }

  // Drops the version that was replaced longest ago.
  bool ShedOldestLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const decltype(manifest_.tables)::value_type* oldest = nullptr;
    for (const auto& table : manifest_.tables) {
      if (table.second.size() == 1) continue;
      if (oldest == nullptr || table.second[1] < oldest->second[1]) oldest = &table;
    }
    if (oldest != nullptr) Shed({oldest->first, oldest->second[0]});
    return oldest != nullptr;
  }

  const std::string catalog_id_ = NewCatalogId();
  const uint32_t keep_versions_;
  const uint64_t max_replaced_bytes_;

  Mutex mutex_;
  Manifest manifest_ ABSL_GUARDED_BY(mutex_);
  std::map<VersionKey, StoredVersion> versions_ ABSL_GUARDED_BY(mutex_);
  uint64_t replaced_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::unique_ptr<Store> MakeMemoryStore(uint32_t keep_versions, uint64_t max_replaced_bytes) {
  return std::make_unique<MemoryStore>(keep_versions, max_replaced_bytes);
}

}  // namespace lutd::store
