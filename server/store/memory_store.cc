#include "server/store/memory_store.h"

#include <map>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "lutd/detail/macros.h"
#include "lutd/limits.h"

namespace lutd {
namespace {

std::string RandomId() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
}

// `generation` is that of the table which the change names.
absl::Status Check(const Change& change, uint64_t generation) {
  if (change.if_generation.value_or(generation) != generation) {
    const auto state = [](uint64_t of) {
      return of == 0 ? "absent" : absl::StrCat("at generation ", of);
    };
    return absl::AbortedError(absl::StrCat("table ", Quote(change.name), " is ", state(generation),
                                           ", but the change requires it to be ",
                                           state(change.if_generation.value_or(0))));
  }
  if (change.kind == Change::Kind::kDelete && generation == 0) {
    return absl::NotFoundError(absl::StrCat("no table named ", Quote(change.name)));
  }
  return absl::OkStatus();
}

class MemoryStore final : public Store {
 public:
  std::string catalog_id() const override { return catalog_id_; }

  absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) override {
    uint64_t tables = generations_.size();
    for (const Change& change : changes) {
      const auto table = generations_.find(change.name);
      const bool exists = table != generations_.end();
      LUTD_RETURN_IF_ERROR(Check(change, exists ? table->second : 0));
      if (change.kind == Change::Kind::kDelete) --tables;
      if (!exists) ++tables;
    }
    if (tables > kMaxTables) {
      return absl::ResourceExhaustedError(absl::StrCat("the transaction would leave ", tables,
                                                       " tables; the limit is ", kMaxTables));
    }

    ++generation_;
    for (const Change& change : changes) {
      if (change.kind == Change::Kind::kDelete) {
        generations_.erase(change.name);
      } else {
        generations_[change.name] = generation_;
      }
    }
    return generation_;
  }

 private:
  const std::string catalog_id_ = RandomId();
  uint64_t generation_ = 0;
  std::map<std::string, uint64_t> generations_;  // By table.
};

}  // namespace

std::unique_ptr<Store> MakeMemoryStore() { return std::make_unique<MemoryStore>(); }

}  // namespace lutd
