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
#include "server/engine/catalog/catalog.h"
#include "server/engine/catalog/loader.h"
#include "server/engine/catalog/patch.h"
#include "server/engine/catalog/version.h"
#include "server/store/store.h"

namespace lutd::engine {

struct PutSpec {
  std::string name;
  TensorSpec spec;
  std::optional<uint32_t> crc32 = std::nullopt;
  std::optional<uint64_t> if_generation = std::nullopt;
  Grid grid = {};
  RowRange hot = {};  // The rows to keep on chip if not all fit.
};

struct PatchSpec {
  std::string name;
  TensorView indices;
  TensorView rows;
  std::optional<uint32_t> crc32 = std::nullopt;  // Of the rows.
  std::optional<uint64_t> if_generation = std::nullopt;
};

// Table data goes to device memory as it arrives, where no lookup sees it before the commit.
// Destroying a transaction abandons it, and one that has returned an error must be abandoned.
// For one thread at a time.
class Transaction {
 public:
  explicit Transaction(Loader& loader) : loader_(&loader) {}

  // Reserves memory for a table, whose data the following calls to Append give.
  absl::Status Put(const PutSpec& put);
  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status PatchRows(const PatchSpec& patch);
  // Generation 0 means the version before the current one.
  absl::Status RollBack(const std::string& name, uint64_t generation,
                        std::optional<uint64_t> if_generation = std::nullopt);
  absl::Status Delete(const std::string& name,
                      std::optional<uint64_t> if_generation = std::nullopt);

  // Checks that the transaction is whole, and builds the versions that follow from others. Returns
  // the changes for the store. Nothing else may be committed in between.
  absl::StatusOr<std::span<const store::Change>> Prepare(const Catalog& catalog,
                                                         store::Store& store);

  // Once the store has committed the changes.
  CatalogEdits EditsAt(uint64_t generation) const;

 private:
  struct Draft {
    std::shared_ptr<const Version> version = nullptr;
    std::optional<Patch> patch = std::nullopt;
    uint64_t earlier_generation = 0;  // For a rollback.
  };

  absl::StatusOr<Draft*> Begin(store::Change change);
  absl::Status EndPut();
  absl::StatusOr<std::shared_ptr<const Version>> Derive(const std::string& name, Draft& draft,
                                                        const Version& current,
                                                        store::Store& store);

  Loader* loader_;
  std::vector<store::Change> changes_;
  std::map<std::string, Draft> drafts_;
  std::optional<store::Manifest> manifest_;  // Read for the first rollback.
  uint64_t patch_bytes_ = 0;
  std::shared_ptr<Version> filling_;  // The last change's, if that is a put.
  std::optional<uint32_t> expected_crc32_;
};

}  // namespace lutd::engine
