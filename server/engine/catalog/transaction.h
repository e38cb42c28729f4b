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

// What a change requires of its table.
struct Condition {
  std::optional<uint64_t> generation = std::nullopt;  // 0 for a table that is absent.
  std::string catalog_id = {};  // In which that was read. Empty if the client does not say.
};

struct PutSpec {
  std::string name;
  TensorSpec spec;
  std::optional<uint32_t> crc32 = std::nullopt;
  Condition condition = {};
  Grid grid = {};
  RowRange hot = {};  // The rows to keep on chip if not all fit.
  bool drop_grid = false;
  Schema schema = {};
  bool drop_keys = false;
};

struct PatchSpec {
  std::string name;
  TensorView indices;
  TensorView rows;
  std::optional<uint32_t> crc32 = std::nullopt;  // Of the rows.
  Condition condition = {};
};

// Table data goes to device memory as it arrives, where no lookup sees it before the commit.
// Destroying a transaction abandons it, and one that has returned an error must be abandoned.
// For one thread at a time.
class Transaction {
 public:
  Transaction(Loader& loader, const std::string& catalog_id)
      : loader_(&loader), catalog_id_(&catalog_id) {}

  // Reserves memory for a table, whose data the following calls to Append give.
  absl::Status Put(const PutSpec& put);
  absl::Status Append(std::span<const std::byte> bytes);
  // Checks the last put's data, and indexes its keys. The next change does so too.
  absl::Status EndPut();
  absl::Status PatchRows(const PatchSpec& patch);
  // To the version that the table had at that generation of the catalog, or for 0, before its last
  // change.
  absl::Status RollBack(const std::string& name, uint64_t generation,
                        const Condition& condition = {});
  absl::Status Delete(const std::string& name, const Condition& condition = {}, bool purge = false);

  std::vector<std::string> PurgedNames() const;

  // Spares Prepare the lookups of patches by key, unless their tables change in between.
  absl::Status FindRows(const Catalog& catalog);

  // Comes after EndPut. Builds the versions that follow from others. Returns
  // the changes for the store. Nothing else may be committed in between.
  absl::StatusOr<std::span<const store::Change>> Prepare(const Catalog& catalog,
                                                         store::Store& store);

  // Once the store has committed the changes. `catalog` is the one that they were prepared for.
  CatalogEdits EditsOf(const Catalog& catalog, const store::Committed& committed) const;

 private:
  struct Draft {
    bool drop_grid = false;  // These two are for a put.
    bool drop_keys = false;
    std::optional<Patch> patch = std::nullopt;
    uint64_t earlier_generation = 0;  // For a rollback.
  };

  absl::StatusOr<Draft*> Begin(const std::string& name, std::optional<Origin> origin,
                               const Condition& condition);
  absl::StatusOr<store::Contents> Build(const store::Change& change, const Catalog& catalog,
                                        store::Store& store);

  Loader* loader_;
  const std::string* catalog_id_;
  std::vector<store::Change> changes_;
  std::map<std::string, Draft> drafts_;
  uint64_t patch_bytes_ = 0;
  std::shared_ptr<Version> filling_;  // The last change's, if that is a put.
  std::optional<uint32_t> expected_crc32_;
};

}  // namespace lutd::engine
