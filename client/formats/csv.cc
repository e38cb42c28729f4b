// Reading CSV, TSV and plain text.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "client/formats/csv_layout.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/grid_rows.h"
#include "client/formats/numbers.h"
#include "common/macros.h"
#include "common/reserve_tensor.h"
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

absl::StatusOr<GridRows> ReadGrid(const CsvLayout& layout, uint32_t axes) {
  std::vector<std::vector<double>> coordinates(axes);
  for (const Line& row : layout.rows) {
    const std::vector<std::string_view> cells = SplitCells(row.text, layout.separator);
    for (uint32_t axis = 0; axis < axes; ++axis) {
      const CsvColumn& column = layout.columns[axis];
      const std::string_view cell = cells[column.position];
      const Number number = ParseNumber(cell, layout.decimal_mark).value_or(Number{NAN});
      auto* const coordinate = reinterpret_cast<std::byte*>(&coordinates[axis].emplace_back());
      if (!std::isfinite(number.value)) {
        return BadCell(row, column, cell, "is a coordinate, and so must be a finite number");
      }
      if (Encode(number, DType::kFloat64, coordinate) == Fit::kDoesNotFit) {
        return BadCell(row, column, cell, WhyNot(number, DType::kFloat64));
      }
    }
  }
  return SortIntoGrid(coordinates, layout.rows);
}

std::vector<std::byte> Reorder(const Tensor& tensor, const std::vector<uint64_t>& order) {
  const uint64_t row_bytes = tensor.spec.row_bytes();
  std::vector<std::byte> bytes(tensor.bytes.size());
  for (size_t i = 0; i < order.size(); ++i) {
    std::copy_n(&tensor.bytes[order[i] * row_bytes], row_bytes, &bytes[i * row_bytes]);
  }
  return bytes;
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
    LUTD_ASSIGN_OR_RETURN(GridRows sorted, ReadGrid(layout, options.axes));
    table.tensor.bytes = Reorder(table.tensor, sorted.order);
    table.grid = std::move(sorted.grid);
    shape = std::move(sorted.shape);
  }
  if (columns.size() > 1) shape.push_back(columns.size());
  table.tensor.spec.shape = std::move(shape);
  return contents;
}

}  // namespace lutd::formats
