#include "client/formats/csv_grid.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/formats/file_io.h"

namespace lutd::formats {
namespace {

void SortWithoutRepeats(Knots& knots) {
  std::ranges::sort(knots);
  knots.erase(std::ranges::unique(knots).begin(), knots.end());
}

size_t IndexOfKnot(const Knots& knots, double knot) {
  return std::ranges::lower_bound(knots, knot) - knots.begin();
}

}  // namespace

absl::StatusOr<double> CsvGrid::Coordinate(const Line& line, const Cell& cell) const {
  const Number number = ParseGrouped(cell.text, decimal_mark_).value_or(Number{NAN});
  if (!std::isfinite(number.value)) {
    return layout_.BadCell(line, cell, "is a coordinate, and so must be a finite number");
  }
  double coordinate = 0;
  if (Encode(number, DType::kFloat64, reinterpret_cast<std::byte*>(&coordinate)) ==
      Fit::kDoesNotFit) {
    return layout_.BadCell(line, cell, WhyNot(number, DType::kFloat64));
  }
  return coordinate;
}

absl::StatusOr<CsvGrid::Point> CsvGrid::PointOf(const Line& line) const {
  Point point = {};
  const auto read = [&](const Cell& cell, size_t slot) -> absl::Status {
    if (slot >= coordinates_) return absl::OkStatus();
    LUTD_ASSIGN_OR_RETURN(point[slot], Coordinate(line, cell));
    return absl::OkStatus();
  };
  LUTD_RETURN_IF_ERROR(layout_.ForEachCell(layout_.rows.CellsOf(line), read));
  return point;
}

uint64_t CsvGrid::RowOf(const Line& line) const {
  const Point point = *PointOf(line);
  uint64_t row = 0;
  for (size_t axis = 0; axis < coordinates_; ++axis) {
    row = std::min(row * axes_[axis].size() + IndexOfKnot(axes_[axis], point[axis]),
                   layout_.row_count);
  }
  return row;
}

std::string CsvGrid::Describe(uint64_t row) const {
  std::vector<std::string> point(coordinates_);
  for (size_t axis = coordinates_; axis-- > 0; row /= axes_[axis].size()) {
    point[axis] = Shortest(axes_[axis][row % axes_[axis].size()]);
  }
  return "(" + absl::StrJoin(point, ", ") + ")";
}

absl::Status CsvGrid::CheckEachPointOnce() const {
  const CsvRows& rows = layout_.rows;
  std::vector<bool> seen(layout_.row_count);
  LUTD_RETURN_IF_ERROR(rows.ForEach([&](const Line& line) {
    const uint64_t row = RowOf(line);
    if (row < seen.size() && seen[row]) {
      Lines earlier = rows.body;
      while (!rows.IsRow(*earlier) || RowOf(*earlier) != row) ++earlier;
      return Invalid(AtLine(line.number, "the point ", Describe(row), " is on line ",
                            earlier->number, " too"));
    }
    if (row < seen.size()) seen[row] = true;
    return absl::OkStatus();
  }));
  const uint64_t absent = std::ranges::find(seen, false) - seen.begin();
  if (absent == TensorSpec{.shape = shape()}.elements()) return absl::OkStatus();
  return Invalid(
      "its coordinates span a grid of ", absl::StrJoin(shape(), " x "), " points, but no line has ",
      Describe(absent),
      coordinates_ == 2 && rows.heading.number == 0
          ? "; if it is a matrix with knots in its first line, say " + HeaderFlag(rows.first)
          : "");
}

absl::Status CsvGrid::AddAxisOfHeading() {
  const Line& heading = layout_.rows.heading;
  Knots of_slot(layout_.column_count, NAN);
  LUTD_RETURN_IF_ERROR(
      layout_.ForEachCell(layout_.Names(), [&](const Cell& cell, size_t slot) -> absl::Status {
        if (slot == 0) return absl::OkStatus();
        LUTD_ASSIGN_OR_RETURN(of_slot[slot], Coordinate(heading, cell));
        return absl::OkStatus();
      }));
  Knots& knots = axes_.emplace_back(of_slot.begin() + 1, of_slot.end());
  std::erase_if(knots, [](double knot) { return std::isnan(knot); });
  SortWithoutRepeats(knots);
  if (knots.size() + 1 < of_slot.size()) {
    return Invalid(AtLine(heading.number, "each column of a matrix needs a knot of its own"));
  }
  for (const double knot : of_slot) columns_.push_back(IndexOfKnot(knots, knot));
  return absl::OkStatus();
}

absl::Status CsvGrid::FindKnots() {
  axes_.resize(coordinates_);
  LUTD_RETURN_IF_ERROR(layout_.rows.ForEach([&](const Line& line) -> absl::Status {
    LUTD_ASSIGN_OR_RETURN(const Point point, PointOf(line));
    for (size_t axis = 0; axis < coordinates_; ++axis) {
      Knots& knots = axes_[axis];
      if (knots.size() == knots.capacity()) {  // So that repeats take no room.
        SortWithoutRepeats(knots);
        knots.reserve(std::min<size_t>(2 * knots.size() + 1024, layout_.row_count));
      }
      knots.push_back(point[axis]);
    }
    return absl::OkStatus();
  }));
  std::ranges::for_each(axes_, SortWithoutRepeats);
  LUTD_RETURN_IF_ERROR(CheckEachPointOnce());
  return layout_.is_matrix ? AddAxisOfHeading() : absl::OkStatus();
}

Shape CsvGrid::shape() const {
  Shape shape;
  for (const Knots& knots : axes_) shape.push_back(knots.size());
  return shape;
}

Grid CsvGrid::Take() && {
  Grid grid;
  for (Knots& knots : axes_) grid.axes.push_back({std::move(knots)});
  return grid;
}

}  // namespace lutd::formats
