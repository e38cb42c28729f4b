// A table in the caller's own process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd::local {

// It is filled once, and is then shared as const.
class Table {
 public:
  // Checks the spec and the grid as the daemon does. The rows are zeros.
  static absl::StatusOr<std::shared_ptr<Table>> Create(TensorSpec spec, Grid grid);
  // The same, with the rows of a table of the same size.
  static absl::StatusOr<std::shared_ptr<Table>> Create(TensorSpec spec, Grid grid,
                                                       const Table& base);

  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes);

  const TensorSpec& spec() const { return spec_; }
  const Grid& grid() const { return grid_; }
  const detail::TableDescriptor& descriptor() const { return descriptor_; }
  std::span<const std::byte> bytes() const { return {memory_.get(), descriptor_.size_bytes()}; }

 private:
  Table(TensorSpec spec, Grid grid) : spec_(std::move(spec)), grid_(std::move(grid)) {}

  TensorSpec spec_;
  Grid grid_;
  std::shared_ptr<std::byte> memory_;  // The rows, padded to whole vectors, and then the grid.
  detail::TableDescriptor descriptor_{};
};

}  // namespace lutd::local
