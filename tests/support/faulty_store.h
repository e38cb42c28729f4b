// A store whose next commit fails when it is told to.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "server/store/store.h"

namespace lutd::test {

class FaultyStore final : public store::Store {
 public:
  enum class Fault : uint8_t { kNone, kBeforeCommit, kAfterCommit };

  explicit FaultyStore(std::unique_ptr<store::Store> real)
      : claimed_id(real->catalog_id()), real_(std::move(real)) {}

  std::atomic<Fault> next_fault = Fault::kNone;
  std::string claimed_id;

  absl::StatusOr<uint64_t> Commit(std::span<const store::Change> changes) override {
    const Fault fault = next_fault.exchange(Fault::kNone);
    if (fault == Fault::kBeforeCommit) return absl::ResourceExhaustedError("the disk is full");
    absl::StatusOr<uint64_t> generation = real_->Commit(changes);
    if (fault == Fault::kAfterCommit) return absl::UnavailableError("the store failed");
    return generation;
  }

  std::string catalog_id() const override { return claimed_id; }
  store::Feed* feed() override { return real_->feed(); }
  absl::StatusOr<Isolation> Isolate(Access access) override { return real_->Isolate(access); }
  absl::StatusOr<uint64_t> Generation() override { return real_->Generation(); }
  absl::StatusOr<store::Manifest> List() override { return real_->List(); }
  absl::StatusOr<store::StoredVersion> Open(const store::VersionKey& key) override {
    return real_->Open(key);
  }
  bool ShedOldest() override { return real_->ShedOldest(); }

 private:
  std::unique_ptr<store::Store> real_;
};

}  // namespace lutd::test
