// Changes to tables, collected until they are committed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/tensor.h"
#include "server/engine/catalog.h"
#include "server/engine/history.h"
#include "server/engine/version.h"
#include "server/store/store.h"

namespace lutd {

struct PutSpec {
  std::string name;
  TensorSpec spec;
  std::optional<uint32_t> crc32 = std::nullopt;
  std::optional<uint64_t> if_generation = std::nullopt;
  Grid grid = {};
  RowRange hot = {};  // The rows to keep on chip if not all fit.
};

// Table data goes to device memory as it arrives, where no lookup sees it before the commit.
// Destroying a transaction abandons it, and one that has returned an error must be abandoned.
// For one thread at a time.
class Transaction {
 public:
  Transaction(VersionPool& pool, History& history) : pool_(&pool), history_(&history) {}

  // Reserves room for a table, whose data the following calls to Append give.
  absl::Status Put(const PutSpec& put);
  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Delete(const std::string& name,
                      std::optional<uint64_t> if_generation = std::nullopt);

  // Checks that the transaction is whole, and returns what the store must agree to.
  absl::StatusOr<std::span<const Change>> Seal();

  // What becomes of `catalog` once the store has agreed. Retires the versions that it loses.
  Catalog ApplyTo(Catalog catalog, uint64_t generation) const;

 private:
  absl::Status Begin(Change change);
  absl::Status EndPut();
  absl::StatusOr<std::shared_ptr<Version>> Reserve(const PutSpec& put);

  VersionPool* pool_;
  History* history_;
  std::vector<Change> changes_;
  std::map<std::string, std::shared_ptr<const Version>> versions_;  // Null for a delete.
  std::shared_ptr<Version> filling_;  // The last change's, if that is a put.
  std::optional<uint32_t> expected_crc32_;
};

}  // namespace lutd
