// New values for some rows of a table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "lutd/tensor.h"
#include "server/store/table_data.h"

namespace lutd::engine {

class Patch {
 public:
  // Copies both, which have passed CheckPatch.
  Patch(const TensorView& indices, const TensorView& rows);

  TensorView indices() const { return indices_.view(); }

  // The row of each key, or -1, in the table's version of that generation.
  struct Found {
    uint64_t generation = 0;
    std::vector<int32_t> rows;
  };
  Found& found() { return found_; }

  // Comes before the rest. If the table has keys, they must have been found in it.
  absl::Status FitTo(const store::TableHeader& header);

  // The chunks of the table that hold any of the rows.
  store::Extents ChunksIn(uint64_t table_bytes) const;

  // `bytes` are the table's from `offset` on.
  void Apply(uint64_t offset, std::span<std::byte> bytes) const;

 private:
  Tensor indices_;
  Tensor rows_;
  Found found_;
  uint64_t row_bytes_ = 0;
  // Where each row starts in the table and in `rows_`, sorted.
  std::vector<std::pair<uint64_t, uint64_t>> moves_;
};

}  // namespace lutd::engine
