#include "kernels/local/table.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/sizes.h"
#include "kernels/resolve/packed_grid.h"
#include "lutd/detail/table/grid_ref.h"

namespace lutd::local {

absl::StatusOr<std::shared_ptr<Table>> Table::Create(TensorSpec spec, Grid grid) {
  LUTD_RETURN_IF_ERROR(CheckTableSpec(spec));
  LUTD_RETURN_IF_ERROR(resolve::CheckGrid(spec, grid));
  const std::vector<std::byte> packed = resolve::PackGrid(spec, grid);
  const uint64_t grid_offset = SaturatingAdd(spec.size_bytes(), detail::kVectorBytes - 1) &
                               ~uint64_t{detail::kVectorBytes - 1};
  static_assert(alignof(std::max_align_t) >= detail::kVectorBytes);
  const uint64_t size_bytes = SaturatingAdd(grid_offset, packed.size());
  auto* const memory =
      size_bytes > PTRDIFF_MAX ? nullptr : static_cast<std::byte*>(std::calloc(size_bytes, 1));
  if (memory == nullptr) {
    return MakeError(ErrorReason::kOutOfCapacity, "this machine has no memory for ",
                     ToString(spec));
  }
  std::ranges::copy(packed, memory + grid_offset);

  std::shared_ptr<Table> table(new Table(std::move(spec), std::move(grid)));
  table->memory_ = {memory, std::free};
  table->descriptor_ = resolve::Describe(table->spec_, table->grid_, memory, memory + grid_offset);
  return table;
}

absl::StatusOr<std::shared_ptr<Table>> Table::Create(TensorSpec spec, Grid grid,
                                                     const Table& base) {
  LUTD_RETURN_IF_ERROR(CheckLength(spec, base.bytes().size()));
  LUTD_ASSIGN_OR_RETURN(std::shared_ptr<Table> table, Create(std::move(spec), std::move(grid)));
  LUTD_RETURN_IF_ERROR(table->Write(0, base.bytes()));
  return table;
}

absl::Status Table::Write(uint64_t offset, std::span<const std::byte> bytes) {
  const uint64_t end = SaturatingAdd(offset, bytes.size());
  if (end > descriptor_.size_bytes()) return CheckLength(spec_, end);
  std::ranges::copy(bytes, memory_.get() + offset);
  return absl::OkStatus();
}

}  // namespace lutd::local
