#include "server/engine/catalog/packed_grid.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "kernels/resident/master.h"
#include "lutd/limits.h"
#include "server/engine/catalog/axes.h"

namespace lutd::engine {
namespace {

absl::Status CheckRange(const char* what, const Range& range, uint64_t length) {
  const bool rises = range.first < range.last || (length == 1 && range.first == range.last);
  if (rises && std::isfinite(range.last - range.first) &&
      std::isfinite(SpacingOf(range, length).per_step)) {
    return absl::OkStatus();
  }
  return Invalid(what, " from ", range.first, " to ", range.last, ", not a finite, rising range");
}

absl::Status CheckKnots(const Knots& knots, uint64_t length) {
  if (knots.size() != length)
    return Invalid(knots.size(), " knots are given for ", length, " entries");
  for (size_t i = 1; i < knots.size(); ++i) {
    if (knots[i] - knots[i - 1] >= std::numeric_limits<double>::min()) continue;
    return Invalid("knots must rise, but knot ", i, " is ", knots[i], " after ", knots[i - 1]);
  }
  return CheckRange("the knots go", {knots.front(), knots.back()}, length);
}

absl::Status CheckShaper(const Shaper& shaper) {
  const auto finite = [](double value) { return std::isfinite(value); };
  if (shaper.values.size() < 2 || !std::ranges::all_of(shaper.values, finite)) {
    return Invalid("a shaper needs 2 or more values, all finite");
  }
  return CheckRange("the shaper's domain goes", shaper.domain, shaper.values.size());
}

absl::Status CheckAxis(const Axis& axis, uint64_t length) {
  if (length == 0) return Invalid("it has no entries");
  if (axis.shaper) LUTD_RETURN_IF_ERROR(CheckShaper(*axis.shaper));
  if (const auto* knots = std::get_if<Knots>(&axis.positions)) return CheckKnots(*knots, length);
  return CheckRange("it goes", std::get<Range>(axis.positions), length);
}

// Adds what the axis needs to `numbers`.
resident::AxisRef PackAxis(const Axis& axis, uint64_t length, uint64_t stride_bytes,
                           std::vector<double>& numbers) {
  const auto append = [&](const std::vector<double>& more) {
    numbers.insert(numbers.end(), more.begin(), more.end());
    return static_cast<uint32_t>(numbers.size() - more.size());
  };
  resident::AxisRef packed{.spacing = SpacingOf(EndsOf(axis), length),
                           .stride_bytes = length > 1 ? stride_bytes : 0,
                           .extent = ExtentOf(axis, length)};
  if (const auto* knots = std::get_if<Knots>(&axis.positions); knots != nullptr && length > 1) {
    packed.knots_at = append(*knots);
    for (size_t i = 1; i < length; ++i) numbers.push_back(1 / ((*knots)[i] - (*knots)[i - 1]));
  }
  if (const std::optional<Shaper>& shaper = axis.shaper) {
    packed.shaper_at = append(shaper->values);
    packed.shaper_spacing = SpacingOf(shaper->domain, shaper->values.size());
    packed.shaper_extent = ExtentOf(shaper->domain, shaper->values.size());
  }
  return packed;
}

}  // namespace

absl::Status CheckGrid(const TensorSpec& table, const Grid& grid) {
  if (grid.axes.empty() && !grid.per_channel) return absl::OkStatus();
  const size_t axes = grid.axes.size();
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of the grid's axes", axes, kMaxGridAxes));
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the number of knots and shaper values", CountNumbers(grid), kMaxGridNumbers));
  LUTD_RETURN_IF_ERROR(CheckNumeric("a grid on a table", table.dtype));
  if (grid.per_channel && (axes == 0 || table.shape != Shape{table.shape[0], axes})) {
    return Invalid("per-channel curves need an axis for each column of a table with two axes, but ",
                   ToString(table), " is given ", axes);
  }
  if (!grid.per_channel && axes > table.shape.size()) {
    return Invalid("the grid has ", axes, " axes, which is more than ", ToString(table), " has");
  }
  for (size_t i = 0; i < axes; ++i) {
    const absl::Status status = CheckAxis(grid.axes[i], table.shape[grid.per_channel ? 0 : i]);
    if (!status.ok()) return Invalid("axis ", i, " of the grid: ", status.message());
  }
  return absl::OkStatus();
}

uint64_t CountNumbers(const Grid& grid) {
  uint64_t count = 0;
  for (const Axis& axis : grid.axes) {
    if (const auto* knots = std::get_if<Knots>(&axis.positions)) count += knots->size();
    if (axis.shaper) count += axis.shaper->values.size();
  }
  return count;
}

bool IsEven(const Grid& grid) {
  return !grid.per_channel && std::ranges::all_of(grid.axes, [](const Axis& axis) {
    return std::holds_alternative<Range>(axis.positions) && !axis.shaper;
  });
}

std::vector<std::byte> PackGrid(const TensorSpec& table, const Grid& grid) {
  resident::GridRef packed{.axes = {}, .per_channel = grid.per_channel};
  std::vector<double> numbers;
  const Axis row_numbers = RowNumbers(table);
  const std::span axes = grid.axes.empty() ? std::span(&row_numbers, 1) : std::span(grid.axes);
  uint64_t stride_bytes = table.row_bytes();
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t along = grid.per_channel ? 0 : i;
    if (along != 0) stride_bytes /= table.shape[along];
    packed.axes[i] = PackAxis(axes[i], table.shape[along], stride_bytes, numbers);
  }
  std::vector<std::byte> bytes(sizeof packed + numbers.size() * sizeof(double));
  std::memcpy(bytes.data(), &packed, sizeof packed);
  std::ranges::copy(std::as_bytes(std::span(numbers)), bytes.begin() + sizeof packed);
  return bytes;
}

}  // namespace lutd::engine
