#include "kernels/resolve/packed_grid.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "kernels/resolve/axes.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/limits.h"

namespace lutd::resolve {
namespace {

bool RisesFinitely(const Range& range, uint64_t length) {
  const bool rises = range.first < range.last || (length == 1 && range.first == range.last);
  return rises && std::isfinite(range.last - range.first) &&
         std::isfinite(SpacingOf(range, length).per_step);
}

absl::Status CheckKnots(const Knots& knots, uint64_t length, bool is_log) {
  if (knots.size() != length) {
    return Invalid(knots.size(), " knots are given for ", length, " entries");
  }
  const auto at = [&](size_t i) { return is_log ? std::log(knots[i]) : knots[i]; };
  const double sign = length > 1 && knots[1] < knots[0] ? -1 : 1;
  for (size_t i = 1; i < length; ++i) {
    if (sign * (at(i) - at(i - 1)) >= std::numeric_limits<double>::min()) continue;
    return Invalid("knots must rise or fall throughout", is_log ? ", and be above 0" : "",
                   ", but knot ", i, " is ", knots[i], " after ", knots[i - 1]);
  }
  return absl::OkStatus();
}

absl::Status CheckShaper(const Shaper& shaper) {
  const auto& [domain, values] = shaper;
  const auto finite = [](double value) { return std::isfinite(value); };
  if (values.size() < 2 || !std::ranges::all_of(values, finite)) {
    return Invalid("a shaper needs 2 or more values, all finite");
  }
  if (RisesFinitely(domain, values.size())) return absl::OkStatus();
  return Invalid("the shaper's domain goes from ", domain.first, " to ", domain.last,
                 ", not a finite, rising range");
}

absl::Status CheckAxis(const Axis& axis, uint64_t length) {
  if (length == 0) return Invalid("it has no entries");
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of its name", axis.name.size(), kMaxAxisNameBytes));
  if (axis.shaper) LUTD_RETURN_IF_ERROR(CheckShaper(*axis.shaper));
  if (const auto* knots = std::get_if<Knots>(&axis.positions)) {
    LUTD_RETURN_IF_ERROR(CheckKnots(*knots, length, axis.log));
  }
  const Range ends = EndsOf(axis);
  const Axis straight = Straightened({.positions = ends, .log = axis.log});
  if (RisesFinitely(EndsOf(straight), length)) return absl::OkStatus();
  return Invalid("it goes from ", ends.first, " to ", ends.last, ", not a finite range",
                 axis.log ? " above 0" : "", " that rises or falls");
}

// Adds what the axis needs to `numbers`.
detail::AxisRef PackAxis(const Axis& axis, uint64_t length, uint64_t stride_bytes,
                         std::vector<double>& numbers) {
  const auto append = [&](const std::vector<double>& more) {
    numbers.insert(numbers.end(), more.begin(), more.end());
    return static_cast<uint32_t>(numbers.size() - more.size());
  };
  const Axis straight = Straightened(axis);
  if (length == 1) stride_bytes = 0;
  detail::AxisRef packed{.spacing = SpacingOf(EndsOf(straight), length),
                         .stride_bytes = Falls(axis) ? -stride_bytes : stride_bytes,
                         .origin_bytes = Falls(axis) ? (length - 1) * stride_bytes : 0,
                         .log_error = LogErrorOf(axis),
                         .extent = ExtentOf(axis, length)};
  if (const auto* knots = std::get_if<Knots>(&straight.positions); knots != nullptr && length > 1) {
    packed.knots_at = append(*knots);
    for (size_t i = 1; i < length; ++i) numbers.push_back(1 / ((*knots)[i] - (*knots)[i - 1]));
  }
  if (const std::optional<Shaper>& shaper = axis.shaper) {
    packed.shaper_at = append(shaper->values);
    packed.shaper_spacing = SpacingOf(shaper->domain, shaper->values.size());
    packed.shaper_extent = ExtentOf({shaper->domain}, shaper->values.size());
  }
  return packed;
}

bool IsEven(const Grid& grid) {
  return !grid.per_channel && std::ranges::all_of(grid.axes, [](const Axis& axis) {
    return std::holds_alternative<Range>(axis.positions) && !axis.log && !axis.shaper;
  });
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
    if (!status.ok()) return Invalid(LabelOf(grid, i), " of the grid: ", status.message());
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

std::vector<std::byte> PackGrid(const TensorSpec& table, const Grid& grid) {
  detail::GridRef packed{.axes = {}, .per_channel = grid.per_channel};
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

detail::TableDescriptor Describe(const TensorSpec& table, const Grid& grid, const std::byte* rows,
                                 const std::byte* packed_grid) {
  return {.id = 0,
          .master = rows,
          .rows = table.shape[0],
          .row_bytes = static_cast<uint32_t>(table.row_bytes()),
          .element = NumberType::Of(table.dtype),
          .has_even_grid = IsEven(grid),
          .grid = reinterpret_cast<const detail::GridRef*>(packed_grid)};
}

}  // namespace lutd::resolve
