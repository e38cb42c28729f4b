// CSV, TSV and plain text files. The reader passes over the text several times, and keeps nothing
// for a line or a cell.
#include <cmath>
#include <utility>

#include "client/formats/csv_grid.h"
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
  void Add(const Line& at, const Cell& in) {
    if (count++ == 0) line = at.number, cell = in.text;
  }

  uint64_t count = 0;
  uint64_t line = 0;
  std::string_view cell;
};

// The cells that have one kind of decimal mark.
struct MarkUse : Occurrences {
  bool may_be_thousands = true;  // All are like 1,234.
};

struct Notation {
  char decimal_mark = '.';
  bool integers = true;  // Whether every value is an integer, and none is missing.
};

absl::Status NotANumber(const CsvLayout& layout, const Line& line, const Cell& cell,
                        std::optional<char> decimal) {
  const CsvRows& rows = layout.rows;
  std::string why = "is not a number";
  if (KindOf(cell.text) == CellKind::kNumber) {
    why += decimal ? " with the mark that --decimal names"
                   : " as it stands; thousands separators need --decimal . or --decimal ,";
  } else if (layout.column_count > 1 && rows.TallyOfColumn(cell.column).text > 1) {
    why += "; if the column holds labels or remarks, pick the others with --columns";
  } else {
    const bool may_be_heading =
        line.number == rows.first.number &&
        (rows.heading.number == 0 || (cell.column == 0 && (KindOf(cell.text) == CellKind::kWord ||
                                                           rows.TallyOf(line).text > 1)));
    why += "; mend it";
    if (layout.column_count > 1) why += ", or pick other columns with --columns";
    if (may_be_heading) why += "; if the line is a heading, say so with " + HeaderFlag(line);
  }
  return layout.BadCell(line, cell, why);
}

// Checks that each cell is a number or missing. The first `coordinates` slots are not values.
absl::StatusOr<Notation> FindNotation(const CsvLayout& layout, size_t coordinates,
                                      std::optional<char> decimal) {
  Notation notation;
  MarkUse point;
  MarkUse comma;
  const auto check_line = [&](const Line& line) {
    const bool is_heading = line.number == layout.rows.heading.number;
    const Cells cells = is_heading ? layout.Names() : layout.rows.CellsOf(line);
    return layout.ForEachCell(cells, [&](const Cell& cell, size_t slot) {
      if (is_heading && slot == 0) return absl::OkStatus();
      const bool has_comma = cell.text.find(',') != std::string_view::npos;
      const std::optional<Number> number = decimal ? ParseGrouped(cell.text, *decimal)
                                                   : ParseNumber(cell.text, has_comma ? ',' : '.');
      if (!number && !IsMissing(cell.text)) return NotANumber(layout, line, cell, decimal);
      if (slot >= coordinates && !is_heading) notation.integers &= number && number->integer;
      if (has_comma || cell.text.find('.') != std::string_view::npos) {
        MarkUse& use = has_comma ? comma : point;
        use.Add(line, cell);
        if (use.may_be_thousands) {
          use.may_be_thousands =
              ParseGrouped(cell.text, has_comma ? '.' : ',').value_or(Number{}).integer;
        }
      }
      return absl::OkStatus();
    });
  };
  if (layout.is_matrix) LUTD_RETURN_IF_ERROR(check_line(layout.rows.heading));
  LUTD_RETURN_IF_ERROR(layout.rows.ForEach(check_line));

  notation.decimal_mark = decimal.value_or(comma.count > 0 ? ',' : '.');
  if (decimal) return notation;
  if (point.count > 0 && comma.count > 0) {
    return Invalid(AtLine(comma.line, Quote(comma.cell), " has a comma, and ", Quote(point.cell)),
                   " on line ", point.line, " a point; name the decimal mark with --decimal");
  }
  // Semicolons go with decimal commas, and all other delimiters with decimal points.
  const MarkUse& foreign = layout.rows.delimiter == ';' ? point : comma;
  if (foreign.count > 0 && foreign.may_be_thousands) {
    return Invalid(
        AtLine(foreign.line, "the mark in ", Quote(foreign.cell), " may be for decimals ",
               "or for thousands; name the decimal mark with --decimal . or --decimal ,"));
  }
  return notation;
}

// Stores each value where `grid` puts it, or without a grid, in the order of the file.
absl::Status ReadValues(const CsvLayout& layout, char decimal_mark, const CsvGrid& grid,
                        Tensor& tensor, std::vector<std::string>& warnings) {
  const DType dtype = tensor.spec.dtype;
  const size_t values = layout.column_count - grid.coordinates();
  Occurrences missing;
  Occurrences zeros;
  uint64_t next_row = 0;
  LUTD_RETURN_IF_ERROR(layout.rows.ForEach([&](const Line& line) {
    const uint64_t row = grid.coordinates() > 0 ? grid.RowOf(line) : next_row++;
    return layout.ForEachCell(layout.rows.CellsOf(line), [&](const Cell& cell, size_t slot) {
      if (slot < grid.coordinates()) return absl::OkStatus();
      const std::optional<Number> parsed = ParseGrouped(cell.text, decimal_mark);
      const Number number = parsed.value_or(Number{NAN});
      const uint64_t element = row * values + grid.ColumnOf(slot);
      const Fit fit = Encode(number, dtype, &tensor.bytes[element * SizeOf(dtype)]);
      if (fit == Fit::kDoesNotFit) return layout.BadCell(line, cell, WhyNot(number, dtype));
      if (fit == Fit::kRoundsToZero) zeros.Add(line, cell);
      if (!parsed) missing.Add(line, cell);
      return absl::OkStatus();
    });
  }));
  if (missing.count > 0) {
    warnings.push_back(AtLine(missing.line, "empty cells became NaN (", missing.count, " in all)"));
  }
  if (zeros.count > 0) warnings.push_back(AtLine(zeros.line, RoundedToZero(zeros.count, dtype)));
  return absl::OkStatus();
}

std::vector<std::string> ColumnNames(const CsvLayout& layout) {
  const CsvRows& rows = layout.rows;
  const size_t cells = rows.TallyOf(rows.heading).cells + layout.first_named;
  if (layout.is_matrix || (rows.delimiter == ' ' && cells != rows.width)) return {};
  std::vector<std::string> names(layout.column_count);
  const auto take = [&](const Cell& name, size_t slot) {
    names[slot] = name.text;
    return absl::OkStatus();
  };
  layout.ForEachCell(layout.Names(), take).IgnoreError();
  if (std::ranges::any_of(names, &std::string::empty)) return {};
  return names;
}

absl::Status CheckOptions(const ReadOptions& options) {
  if (options.axes > kMaxGridAxes) {
    return Invalid("a grid has at most ", kMaxGridAxes, " axes, not ", options.axes);
  }
  if (options.dtype && !HoldsOneNumber(*options.dtype)) {
    return Invalid("text cannot be read as ", std::string(NameOf(*options.dtype)));
  }
  return CheckTextOptions(options.text);
}

}  // namespace

absl::Status CheckTextOptions(const TextOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    return Invalid("--decimal must be a point or a comma");
  }
  const char delimiter = options.delimiter.value_or(',');
  if (delimiter != ' ' && delimiter != '\t' &&
      std::string_view("!$&*,/:;=?@\\^_|~").find(delimiter) == std::string_view::npos) {
    return Invalid("--delimiter must be a space, a tab, or a sign that is no part of numbers, ",
                   "quotes or comments");
  }
  return absl::OkStatus();
}

absl::StatusOr<FileContents> ParseCsv(std::string_view text, const ReadOptions& options) {
  LUTD_RETURN_IF_ERROR(CheckOptions(options));
  LUTD_ASSIGN_OR_RETURN(const CsvLayout layout, FindLayout(text, options));
  const size_t coordinates = layout.is_matrix ? 1 : options.axes;
  LUTD_ASSIGN_OR_RETURN(const Notation notation,
                        FindNotation(layout, coordinates, options.text.decimal));
  if (layout.column_count <= coordinates) {
    return Invalid("it needs ", coordinates + 1, " columns or more, for the coordinates and a ",
                   "value, and has ", layout.column_count);
  }
  CsvGrid grid(layout, notation.decimal_mark, coordinates);
  if (coordinates > 0) LUTD_RETURN_IF_ERROR(grid.FindKnots());

  Shape shape = coordinates > 0 ? grid.shape() : Shape{layout.row_count};
  const size_t values = layout.column_count - coordinates;
  if (values > 1 && !layout.is_matrix) shape.push_back(values);
  const DType dtype = options.dtype.value_or(notation.integers ? DType::kInt64 : DType::kFloat64);
  FileContents contents;
  NamedTensor& table = contents.tensors.emplace_back();
  LUTD_ASSIGN_OR_RETURN(table.tensor, ReserveTensor({dtype, shape}));
  table.tensor.bytes.resize(table.tensor.spec.size_bytes());
  LUTD_RETURN_IF_ERROR(
      ReadValues(layout, notation.decimal_mark, grid, table.tensor, contents.warnings));
  if (layout.rows.heading.number != 0) table.columns = ColumnNames(layout);
  table.grid = std::move(grid).Take();
  for (size_t i = 0; i < table.grid.axes.size() && !table.columns.empty(); ++i) {
    if (table.columns[i].size() <= kMaxAxisNameBytes) table.grid.axes[i].name = table.columns[i];
  }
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
