// CSV, TSV and plain text files.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/formats/csv_layout.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/tensors.h"
#include "lutd/limits.h"

namespace lutd::formats {
namespace {

// How often something happened, and where it first did.
struct Occurrences {
  void Add(const Line& at) {
    if (count++ == 0) line = at.number;
  }

  uint64_t count = 0;
  uint64_t line = 0;
};

absl::Status BadCell(const Line& row, const CsvColumn& column, std::string_view cell,
                     const std::string& why) {
  return Invalid(AtLine(row.number, cell.empty() ? "the empty cell" : Quote(cell), " in column ",
                        column.position + 1, " ", why));
}

// Reads these columns into a tensor of shape [rows, columns].
absl::StatusOr<Tensor> ReadColumns(const CsvLayout& layout, std::span<const CsvColumn> columns,
                                   DType dtype, std::vector<std::string>& warnings) {
  LUTD_ASSIGN_OR_RETURN(Tensor tensor,
                        ReserveTensor({dtype, {layout.rows.size(), columns.size()}}));
  tensor.bytes.resize(tensor.spec.size_bytes());
  std::byte* element = tensor.bytes.data();
  Occurrences missing;
  Occurrences zeros;
  for (const Line& row : layout.rows) {
    const std::vector<std::string_view> cells = SplitCells(row.text, layout.separator);
    for (const CsvColumn& column : columns) {
      const std::string_view cell = cells[column.position];
      const std::optional<Number> parsed = ParseNumber(cell, layout.decimal_mark);
      const Number number = parsed.value_or(Number{NAN});
      const Fit fit = Encode(number, dtype, element);
      if (fit == Fit::kDoesNotFit) return BadCell(row, column, cell, WhyNot(number, dtype));
      if (fit == Fit::kRoundsToZero) zeros.Add(row);
      if (!parsed) missing.Add(row);
      element += SizeOf(dtype);
    }
  }
  if (missing.count > 0) {
    warnings.push_back(AtLine(missing.line, "empty cells became NaN (", missing.count, " in all)"));
  }
  if (zeros.count > 0) warnings.push_back(AtLine(zeros.line, RoundedToZero(zeros.count, dtype)));
  return tensor;
}

// A row's coordinates. Those past the grid's axes are 0.
using Point = std::array<double, kMaxGridAxes>;

std::string Describe(const Point& point, size_t axes) {
  const auto append = [](std::string* text, double coordinate) { *text += Shortest(coordinate); };
  return "(" + absl::StrJoin(point.begin(), point.begin() + axes, ", ", append) + ")";
}

// Reads a point from the first `axes` columns of each row.
absl::StatusOr<std::vector<Point>> ReadPoints(const CsvLayout& layout, uint32_t axes) {
  std::vector<Point> points;
  for (const Line& row : layout.rows) {
    const std::vector<std::string_view> cells = SplitCells(row.text, layout.separator);
    Point& point = points.emplace_back();
    for (uint32_t axis = 0; axis < axes; ++axis) {
      const CsvColumn& column = layout.columns[axis];
      const std::string_view cell = cells[column.position];
      const Number number = ParseNumber(cell, layout.decimal_mark).value_or(Number{NAN});
      auto* const coordinate = reinterpret_cast<std::byte*>(&point[axis]);
      if (!std::isfinite(number.value)) {
        return BadCell(row, column, cell, "is a coordinate, and so must be a finite number");
      }
      if (Encode(number, DType::kFloat64, coordinate) == Fit::kDoesNotFit) {
        return BadCell(row, column, cell, WhyNot(number, DType::kFloat64));
      }
    }
  }
  return points;
}

// Gives the table the grid that the rows' points span, and puts its rows in that grid's row-major
// order. Each point of the grid needs exactly one row. Returns the grid's shape.
absl::StatusOr<Shape> SortIntoGrid(const CsvLayout& layout, uint32_t axes, NamedTensor& table) {
  LUTD_ASSIGN_OR_RETURN(const std::vector<Point> points, ReadPoints(layout, axes));
  Shape shape;
  for (uint32_t axis = 0; axis < axes; ++axis) {
    Knots knots;
    for (const Point& point : points) knots.push_back(point[axis]);
    std::ranges::sort(knots);
    knots.erase(std::ranges::unique(knots).begin(), knots.end());
    shape.push_back(knots.size());
    table.grid.axes.push_back({std::move(knots)});
  }
  const auto point_of_row = [&](uint64_t row) { return points[row]; };
  const auto point_of_grid = [&](uint64_t position) {
    Point point = {};
    for (size_t axis = axes; axis-- > 0; position /= shape[axis]) {
      point[axis] = std::get<Knots>(table.grid.axes[axis].positions)[position % shape[axis]];
    }
    return point;
  };

  std::vector<uint64_t> order(points.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, point_of_row);
  const auto duplicate = std::ranges::adjacent_find(order, {}, point_of_row);
  if (duplicate != order.end()) {
    return Invalid(AtLine(layout.rows[duplicate[1]].number, "the point ",
                          Describe(points[*duplicate], axes), " is on line ",
                          layout.rows[*duplicate].number, " too"));
  }
  const uint64_t row_bytes = table.tensor.spec.row_bytes();
  std::vector<std::byte> sorted(table.tensor.bytes.size());
  for (uint64_t i = 0, size = TensorSpec{.shape = shape}.elements(); i < size; ++i) {
    if (i == order.size() || points[order[i]] != point_of_grid(i)) {
      return Invalid("its coordinates span a grid of ", absl::StrJoin(shape, " x "),
                     " points, but no line has ", Describe(point_of_grid(i), axes));
    }
    std::copy_n(&table.tensor.bytes[order[i] * row_bytes], row_bytes, &sorted[i * row_bytes]);
  }
  table.tensor.bytes = std::move(sorted);
  return shape;
}

}  // namespace

absl::StatusOr<FileContents> ParseCsv(std::string bytes, const ReadOptions& options) {
  if (options.axes > kMaxGridAxes) {
    return Invalid("a grid has at most ", kMaxGridAxes, " axes, not ", options.axes);
  }
  if (options.dtype && !HoldsOneNumber(*options.dtype)) {
    return Invalid("text cannot be read as ", std::string(NameOf(*options.dtype)));
  }
  FileContents contents;
  LUTD_ASSIGN_OR_RETURN(const std::vector<Line> lines, ContentLines(bytes, Dialect::kSpreadsheet));
  LUTD_ASSIGN_OR_RETURN(const CsvLayout layout, FindLayout(lines, contents.warnings));
  if (layout.columns.size() <= options.axes) {
    return Invalid("it needs ", options.axes + 1, " columns or more, for the coordinates and a ",
                   "value, and has ", layout.columns.size());
  }
  const auto columns = std::span(layout.columns).subspan(options.axes);
  const DType dtype = options.dtype.value_or(
      std::ranges::all_of(columns, &CsvColumn::integers) ? DType::kInt64 : DType::kFloat64);

  NamedTensor& table = contents.tensors.emplace_back();
  LUTD_ASSIGN_OR_RETURN(table.tensor, ReadColumns(layout, columns, dtype, contents.warnings));
  Shape shape = {layout.rows.size()};
  if (options.axes > 0) {
    LUTD_ASSIGN_OR_RETURN(shape, SortIntoGrid(layout, options.axes, table));
  }
  if (columns.size() > 1) shape.push_back(columns.size());
  table.tensor.spec.shape = std::move(shape);
  return contents;
}

absl::Status WriteCsv(const std::filesystem::path& path, const TensorView& tensor, char separator) {
  const TensorSpec& spec = tensor.spec;
  if (!HoldsOneNumber(spec.dtype)) {
    return Invalid("a text file holds real numbers, not ", ToString(spec), "; use .npy");
  }
  const bool is_float = IsReal(spec.dtype) || IsNarrowFloat(spec.dtype);
  return WriteFile(path, [&](std::ostream& file) {
    for (uint64_t at = 0; at < tensor.bytes.size() && file;) {
      const std::string text = FormatElement(spec, &tensor.bytes[at]);
      // Without a point it would read back as an integer.
      const bool add_point = is_float && text.find_first_not_of("-0123456789") == std::string::npos;
      at += spec.element_bytes();
      file << text << (add_point ? ".0" : "") << (at % spec.row_bytes() == 0 ? '\n' : separator);
    }
  });
}

}  // namespace lutd::formats
