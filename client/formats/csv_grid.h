// The grid that the coordinates in a text file span.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/csv_layout.h"
#include "lutd/limits.h"

namespace lutd::formats {

// Each row starts with a coordinate for each axis, except that a matrix has those of its second
// axis in the heading. Knots are sorted to rise, and the values go with them.
class CsvGrid {
 public:
  CsvGrid(const CsvLayout& layout, char decimal_mark, size_t coordinates)
      : layout_(layout), decimal_mark_(decimal_mark), coordinates_(coordinates) {}

  // Fails unless each point of the grid occurs exactly once. The methods below need its success.
  absl::Status FindKnots();

  size_t coordinates() const { return coordinates_; }
  Shape shape() const;
  // Counts through the rows' axes in row-major order, and stops at the number of rows.
  uint64_t RowOf(const Line& line) const;
  // Where the value in a slot goes within its row.
  size_t ColumnOf(size_t slot) const {
    return layout_.is_matrix ? columns_[slot] : slot - coordinates_;
  }
  Grid Take() &&;

 private:
  using Point = std::array<double, kMaxGridAxes>;

  absl::StatusOr<double> Coordinate(const Line& line, const Cell& cell) const;
  absl::StatusOr<Point> PointOf(const Line& line) const;
  std::string Describe(uint64_t row) const;
  absl::Status CheckEachPointOnce() const;
  absl::Status AddAxisOfHeading();

  const CsvLayout& layout_;
  char decimal_mark_;
  size_t coordinates_;
  std::vector<Knots> axes_;
  std::vector<size_t> columns_;  // For each slot of a matrix.
};

}  // namespace lutd::formats
