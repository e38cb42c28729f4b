#include "server/engine/transaction.h"

#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "lutd/detail/macros.h"
#include "lutd/limits.h"
#include "server/engine/caller.h"
#include "server/engine/packed_grid.h"

namespace lutd {
namespace {

absl::Status CheckWhole(const Version& version, std::optional<uint32_t> expected_crc32) {
  LUTD_RETURN_IF_ERROR(CheckLength(version.spec(), version.filled_bytes()));
  if (expected_crc32.has_value() && *expected_crc32 != version.crc32()) {
    return Invalid("the data has CRC-32 ", absl::Hex(version.crc32(), absl::kZeroPad8), ", but ",
                   absl::Hex(*expected_crc32, absl::kZeroPad8), " was announced");
  }
  return absl::OkStatus();
}

absl::Status CheckHot(const TensorSpec& spec, RowRange hot) {
  if (hot.first <= hot.end && hot.end <= spec.shape[0]) return absl::OkStatus();
  return Invalid("the hot rows ", hot.first, ":", hot.end, " are not a range of its ",
                 spec.shape[0], " rows");
}

}  // namespace

absl::Status Transaction::Put(const PutSpec& put) {
  LUTD_RETURN_IF_ERROR(Begin({Change::Kind::kPut, put.name, put.if_generation}));
  absl::StatusOr<std::shared_ptr<Version>> version = Reserve(put);
  if (!version.ok()) return AboutTable(put.name, version.status());
  filling_ = *std::move(version);
  expected_crc32_ = put.crc32;
  versions_[put.name] = filling_;
  return absl::OkStatus();
}

absl::Status Transaction::Append(std::span<const std::byte> bytes) {
  if (!filling_) return Invalid("table data must follow a put");
  return AboutTable(changes_.back().name, filling_->Append(bytes));
}

absl::Status Transaction::Delete(const std::string& name, std::optional<uint64_t> if_generation) {
  return Begin({Change::Kind::kDelete, name, if_generation});
}

absl::StatusOr<std::span<const Change>> Transaction::Seal() {
  LUTD_RETURN_IF_ERROR(EndPut());
  if (changes_.empty()) {
    return Invalid("a transaction needs at least one change");
  }
  return changes_;
}

Catalog Transaction::ApplyTo(Catalog catalog, uint64_t generation) const {
  catalog.generation = generation;
  for (const auto& [name, version] : versions_) {
    if (const auto old = catalog.tables.find(name); old != catalog.tables.end()) {
      pool_->Retire(*old->second.version);
    }
    if (version) {
      catalog.tables[name] = {version, generation};
    } else {
      catalog.tables.erase(name);
    }
  }
  return catalog;
}

absl::Status Transaction::Begin(Change change) {
  LUTD_RETURN_IF_ERROR(EndPut());
  LUTD_RETURN_IF_ERROR(CheckName(change.name));
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the number of changes", changes_.size() + 1, kMaxChangesPerTransaction));
  if (!versions_.emplace(change.name, nullptr).second) {
    return AboutTable(change.name, Invalid("a transaction may change a table only once"));
  }
  changes_.push_back(std::move(change));
  return absl::OkStatus();
}

absl::Status Transaction::EndPut() {
  const std::shared_ptr<Version> version = std::move(filling_);
  if (!version) return absl::OkStatus();
  return AboutTable(changes_.back().name, CheckWhole(*version, expected_crc32_));
}

// A new table matters more than replaced ones, so those make way for it, if that can be enough.
// Those that requests still read take a moment to go.
absl::StatusOr<std::shared_ptr<Version>> Transaction::Reserve(const PutSpec& put) {
  LUTD_RETURN_IF_ERROR(CheckTableSpec(put.spec));
  LUTD_RETURN_IF_ERROR(CheckGrid(put.spec, put.grid));
  LUTD_RETURN_IF_ERROR(CheckHot(put.spec, put.hot));
  const auto deadline = std::chrono::steady_clock::now() + kMaxQueueTime;
  for (;;) {
    const bool worth_waiting = pool_->WillHaveRoom(ChargedBytes(put.spec, put.grid));
    absl::StatusOr<std::shared_ptr<Version>> version = pool_->Reserve(put.spec, put.grid, put.hot);
    if (!absl::IsResourceExhausted(version.status()) || !worth_waiting) return version;
    if (history_->DropOldest()) continue;
    if (std::chrono::steady_clock::now() > deadline) {
      return absl::UnavailableError(
          absl::StrCat(version.status().message(), "; replaced tables are still being read"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace lutd
