// One request's lookups on their way through the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "server/engine/catalog.h"
#include "server/engine/dispatcher.h"

namespace lutd {

struct GatherSpec {
  std::string_view table;
  TensorView indices;
  GatherMode mode = GatherMode::kRaise;
  uint64_t first_position = 0;  // What an error message calls the position of the first index.
};

// The catalog and the gathers must outlive the batch.
class Batch {
 public:
  // Checks all that can be checked without reading the indices.
  static absl::StatusOr<Batch> Check(const Catalog& catalog, std::span<const GatherSpec> gathers);

  uint64_t staging_bytes() const { return staging_bytes_; }
  uint64_t read_bytes() const { return read_bytes_; }  // From tables.

  // Copies the indices to `staging`, and returns the work for the device.
  std::span<Task> Stage(std::byte* staging);

  // Once the tasks have run: a result in `staging` for each gather, or the first bad index.
  absl::StatusOr<std::vector<TensorView>> Finish() &&;

 private:
  explicit Batch(std::span<const GatherSpec> gathers) : gathers_(gathers) {}

  absl::Status Add(const GatherSpec& gather, const Version& version);

  std::span<const GatherSpec> gathers_;
  std::vector<TensorView> results_;  // One for each gather.
  std::vector<Task> tasks_;          // One for each gather that has an index.
  uint64_t staging_bytes_ = 0;
  uint64_t read_bytes_ = 0;
  uint64_t reply_bytes_ = 0;
};

}  // namespace lutd
