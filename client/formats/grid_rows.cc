#include "client/formats/grid_rows.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>

#include "absl/strings/str_join.h"
#include "client/formats/file_io.h"
#include "client/formats/text.h"
#include "lutd/limits.h"

namespace lutd::formats {
namespace {

using Point = std::array<double, kMaxGridAxes>;

std::string Describe(const Point& point, size_t axes) {
  std::string text = "(" + Shortest(point[0]);
  for (size_t axis = 1; axis < axes; ++axis) absl::StrAppend(&text, ", ", Shortest(point[axis]));
  return text + ")";
}

}  // namespace

absl::StatusOr<GridRows> SortIntoGrid(const std::vector<std::vector<double>>& coordinates,
                                      std::span<const Line> rows) {
  const size_t axes = coordinates.size();
  GridRows sorted;
  uint64_t points = 1;
  for (Knots knots : coordinates) {
    std::ranges::sort(knots);
    knots.erase(std::ranges::unique(knots).begin(), knots.end());
    points = SaturatingMultiply(points, knots.size());
    sorted.shape.push_back(knots.size());
    sorted.grid.axes.push_back({std::move(knots)});
  }
  const auto point_of_row = [&](uint64_t row) {
    Point point = {};
    for (size_t axis = 0; axis < axes; ++axis) point[axis] = coordinates[axis][row];
    return point;
  };
  const auto point_of_grid = [&](uint64_t position) {
    Point point = {};
    for (size_t axis = axes; axis-- > 0; position /= sorted.shape[axis]) {
      point[axis] =
          std::get<Knots>(sorted.grid.axes[axis].positions)[position % sorted.shape[axis]];
    }
    return point;
  };

  std::vector<uint64_t>& order = sorted.order;
  order.resize(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, point_of_row);
  if (const auto duplicate = std::ranges::adjacent_find(order, {}, point_of_row);
      duplicate != order.end()) {
    return Invalid(AtLine(rows[duplicate[1]].number, "the point ",
                          Describe(point_of_row(*duplicate), axes), " is on line ",
                          rows[*duplicate].number, " too"));
  }
  for (uint64_t i = 0; i < points; ++i) {
    if (i < order.size() && point_of_row(order[i]) == point_of_grid(i)) continue;
    return Invalid("its coordinates span a grid of ", absl::StrJoin(sorted.shape, " x "),
                   " points, but no line has ", Describe(point_of_grid(i), axes));
  }
  return sorted;
}

}  // namespace lutd::formats
