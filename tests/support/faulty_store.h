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

  absl::StatusOr<store::Committed> Commit(std::span<const store::Change> changes) override {
    const Fault fault = next_fault.exchange(Fault::kNone);
    if (fault == Fault::kBeforeCommit) return absl::ResourceExhaustedError("the disk is full");
    absl::StatusOr<store::Committed> committed = real_->Commit(changes);
    if (fault == Fault::kAfterCommit) return absl::UnavailableError("the store failed");
    return committed;
  }

  std::string catalog_id() const override { return claimed_id; }
  std::string location() const override { return real_->location(); }
  store::Feed* feed() override { return real_->feed(); }
  absl::StatusOr<Isolation> Isolate(Access access) override { return real_->Isolate(access); }
  absl::StatusOr<uint64_t> Generation() override { return real_->Generation(); }
  absl::StatusOr<store::Manifest> List() override { return real_->List(); }
  absl::StatusOr<std::vector<std::string>> ListDeleted() override { return real_->ListDeleted(); }
  absl::StatusOr<store::History> HistoryOf(const std::string& name) override {
    return real_->HistoryOf(name);
  }
  absl::StatusOr<store::VersionSummary> Describe(const store::VersionKey& key) override {
    return real_->Describe(key);
  }
  absl::StatusOr<store::Contents> Open(const store::VersionKey& key,
                                       const store::Contents& held) override {
    return real_->Open(key, held);
  }
  absl::StatusOr<store::Backlog> Tidy(uint64_t budget_bytes) override {
    return real_->Tidy(budget_bytes);
  }
  bool ShedOldest() override { return real_->ShedOldest(); }

 private:
  std::unique_ptr<store::Store> real_;
};

}  // namespace lutd::test
