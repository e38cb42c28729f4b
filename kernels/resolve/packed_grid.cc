#include "kernels/resolve/packed_grid.h"

#include "common/checks.h"
#include "common/errors.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "lutd/detail/grid/grid_flaws.h"
#include "lutd/detail/grid/packed_grid.h"

namespace lutd::resolve {

absl::Status CheckGrid(const TensorSpec& table, const Grid& grid) {
  if (grid.axes.empty() && !grid.per_channel) return absl::OkStatus();
  if (const detail::Flaw flaw = detail::SizeFlaw(grid)) {
    return MakeError(ErrorReason::kLimitExceeded, *flaw);
  }
  LUTD_RETURN_IF_ERROR(CheckNumeric("a grid on a table", table.dtype));
  const detail::Flaw flaw = detail::GridFlaw(table, grid, Quote);
  return flaw ? Invalid(*flaw) : absl::OkStatus();
}

uint64_t CountNumbers(const Grid& grid) { return detail::CountNumbers(grid); }

std::vector<std::byte> PackGrid(const TensorSpec& table, const Grid& grid) {
  return detail::PackGrid(table.shape, table.row_bytes(), grid);
}

}  // namespace lutd::resolve
