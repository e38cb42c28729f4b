// CSV, TSV and plain text files. The reader passes over the text several times, and keeps nothing
// for a line or a cell.
#include <unicode/unistr.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_join.h"
#include "client/formats/csv_layout.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "common/numbers.h"
#include "common/tensors.h"
#include "lutd/limits.h"
#include "lutd/put_options.h"

namespace lutd::formats {
namespace {

void SortWithoutRepeats(Knots& knots) {
  std::ranges::sort(knots);
  knots.erase(std::ranges::unique(knots).begin(), knots.end());
}

size_t IndexOfKnot(const Knots& knots, long double knot) {
  return std::ranges::lower_bound(knots, static_cast<double>(knot)) - knots.begin();
}

std::string WhyNoNumber(const CsvLayout& layout, const Line& line, const Cell& cell) {
  if (KindOf(cell.text) == CellKind::kNumber) {
    return "is not a number as it stands; name the decimal mark, and so allow thousands "
           "separators, with --decimal";
  }
  if (layout.column_count > 1 && layout.TallyOfColumn(cell.column).text > 1) {
    return "is not a number; if the column holds labels or remarks, pick the others with --columns";
  }
  const bool may_be_heading =
      line.number == layout.first.number && (!layout.has_names || cell.column == 0);
  return absl::StrCat(
      "is not a number; mend it",
      layout.column_count > 1 ? ", or pick other columns with --columns" : "",
      may_be_heading ? "; if the line is a heading, say so with " + HeaderFlag(line) : "");
}

// What a first pass over the cells finds.
struct Survey {
  bool integers = true;  // Whether every value is an integer, and none is missing.
  std::vector<Knots> axes = {};
};

// Checks that each cell is a number or missing, and that the decimal mark is beyond doubt.
absl::StatusOr<Survey> SurveyCells(const CsvLayout& layout, const ReadOptions& options) {
  const std::optional<char> decimal = options.text.decimal;
  Survey survey{.axes = std::vector<Knots>(options.axes)};
  // Semicolons go with decimal commas, and all other delimiters with decimal points.
  const char odd_mark = layout.delimiter == ';' ? '.' : ',';
  const char usual_mark = layout.delimiter == ';' ? ',' : '.';
  Occurrences odd;
  Occurrences usual;
  bool may_be_thousands = true;  // All odd marks are as in 1,234.
  const auto check = [&](const Line& line, const Cell& cell, size_t slot) {
    const bool is_heading = line.number == layout.heading.number;
    if (is_heading && slot == 0) return absl::OkStatus();
    const std::optional<Number> parsed = ParseCell(cell.text, decimal);
    if (!parsed && KindOf(cell.text) != CellKind::kMissing) {
      return layout.BadCell(line, cell, WhyNoNumber(layout, line, cell));
    }
    const Number number = parsed.value_or(Number{NAN});
    if (!number.integer && Has(cell.text, usual_mark)) usual.Add(line, cell);
    if (!number.integer && Has(cell.text, odd_mark)) {
      odd.Add(line, cell);
      may_be_thousands &= ParseCell(cell.text, usual_mark).has_value();
    }
    if (!is_heading && slot >= layout.coordinates) {
      survey.integers &= number.integer;
      return absl::OkStatus();
    }
    double knot = 0;
    if (Encode(number, DType::kFloat64, reinterpret_cast<std::byte*>(&knot)) == Fit::kDoesNotFit ||
        !std::isfinite(knot)) {
      return layout.BadCell(line, cell, "is a coordinate, and so must be finite and fit float64");
    }
    Knots& knots = survey.axes[is_heading ? 1 : slot];
    if (knots.size() == knots.capacity()) {  // So that repeats take no room.
      SortWithoutRepeats(knots);
      knots.reserve(2 * knots.size());
    }
    knots.push_back(knot);
    return absl::OkStatus();
  };
  if (layout.is_matrix) LUTD_RETURN_IF_ERROR(layout.ForEachCell(layout.heading, check));
  for (const Line& line : layout.body) {
    if (layout.IsRow(line)) LUTD_RETURN_IF_ERROR(layout.ForEachCell(line, check));
  }
  std::ranges::for_each(survey.axes, SortWithoutRepeats);
  if (decimal || odd.count == 0 || (usual.count == 0 && !may_be_thousands)) return survey;
  return Invalid(AtLine(odd.line, "the mark in ", Quote(odd.cell)),
                 usual.count == 0 ? " may be for decimals or for thousands"
                                  : absl::StrCat(" differs from that in ", Quote(usual.cell),
                                                 " on line ", usual.line),
                 "; name the decimal mark with --decimal . or --decimal ,");
}

// The point at `position` when counting through the axes in row-major order.
std::string DescribePoint(std::span<const Knots> axes, uint64_t position) {
  std::vector<std::string> point(axes.size());
  for (size_t axis = axes.size(); axis-- > 0; position /= axes[axis].size()) {
    point[axis] = Shortest(axes[axis][position % axes[axis].size()]);
  }
  return "(" + absl::StrJoin(point, ", ") + ")";
}

// Stores the values in the order of the file, or of the grid that `axes` span. Each point of a grid
// must occur exactly once.
absl::Status StoreValues(const CsvLayout& layout, const std::vector<Knots>& axes,
                         std::optional<char> decimal, bool may_have_keys, Tensor& tensor,
                         std::vector<std::string>& warnings) {
  const DType dtype = tensor.spec.dtype;
  const size_t values = layout.column_count - layout.coordinates;
  const std::span row_axes(axes.data(), layout.coordinates);
  std::vector<size_t> places;  // Of a matrix's columns, once their knots are sorted.
  if (layout.is_matrix) {
    if (axes[1].size() < values) {
      return Invalid(
          AtLine(layout.heading.number, "each column of a matrix needs a knot of its own"));
    }
    const auto place = [&](const Line&, const Cell& cell, size_t slot) {
      if (slot > 0) places.push_back(IndexOfKnot(axes[1], ParseCell(cell.text, decimal)->value));
      return absl::OkStatus();
    };
    LUTD_RETURN_IF_ERROR(layout.ForEachCell(layout.heading, place));
  }
  Occurrences missing;
  Occurrences zeros;
  uint64_t row = 0;  // It stops at the number of rows, which only a grid with holes goes past.
  const auto store = [&](const Line& line, const Cell& cell, size_t slot) {
    const std::optional<Number> parsed = ParseCell(cell.text, decimal);
    const Number number = parsed.value_or(Number{NAN});
    if (slot < layout.coordinates) {
      const uint64_t outer = slot == 0 ? 0 : row * axes[slot].size();
      row = std::min(outer + IndexOfKnot(axes[slot], number.value), layout.row_count);
    } else if (row < layout.row_count) {
      const size_t place = layout.is_matrix ? places[slot - 1] : slot - layout.coordinates;
      const Fit fit = Encode(number, dtype, &tensor.bytes[(row * values + place) * SizeOf(dtype)]);
      if (fit == Fit::kDoesNotFit) {
        const bool may_be_key = may_have_keys && values > 1 && number.integer &&
                                layout.TallyOfColumn(cell.column).integers;
        const std::string advice = absl::StrCat(
            "; if the column holds the rows' keys, say so with --key-column ", cell.column + 1);
        return layout.BadCell(line, cell, WhyNot(number, dtype) + (may_be_key ? advice : ""));
      }
      if (fit == Fit::kRoundsToZero) zeros.Add(line, cell);
      if (!parsed) missing.Add(line, cell);
    }
    return absl::OkStatus();
  };
  std::vector<bool> stored(layout.row_count + 1);
  for (const Line& line : layout.body) {
    if (!layout.IsRow(line)) continue;
    LUTD_RETURN_IF_ERROR(layout.ForEachCell(line, store));
    if (row < layout.row_count && stored[row]) {
      return Invalid(AtLine(line.number, "the point ", DescribePoint(row_axes, row),
                            " is on an earlier line too"));
    }
    stored[row++] = true;
  }
  Shape shape;
  for (const Knots& knots : row_axes) shape.push_back(knots.size());
  if (TensorSpec{.shape = shape}.elements() > layout.row_count) {
    stored.back() = false;
    return Invalid(
        "its coordinates span a grid of ", absl::StrJoin(shape, " x "), " points, but no line has ",
        DescribePoint(row_axes, std::ranges::find(stored, false) - stored.begin()),
        shape.size() == 2 && !layout.has_names
            ? "; if it is a matrix with knots in its first line, say " + HeaderFlag(layout.first)
            : "");
  }
  if (missing.count > 0) {
    warnings.push_back(AtLine(missing.line, "empty cells became NaN (", missing.count, " in all)"));
  }
  if (zeros.count > 0) warnings.push_back(AtLine(zeros.line, RoundedToZero(zeros.count, dtype)));
  return absl::OkStatus();
}

// Of the columns that may be coordinates. A name is empty if there is none, or if it is too long.
std::vector<std::string> CoordinateNames(const CsvLayout& layout) {
  std::vector<std::string> names(std::min<size_t>(layout.column_count, kMaxGridAxes));
  const auto take = [&](const Line&, const Cell& cell, size_t slot) {
    const bool is_name = !layout.is_matrix || (slot == 0 && KindOf(cell.text) == CellKind::kWord);
    if (slot >= names.size() || !is_name) return absl::OkStatus();
    icu::UnicodeString::fromUTF8(cell.text).toUTF8String(names[slot]);  // Makes it valid.
    if (names[slot].size() > kMaxAxisNameBytes) names[slot].clear();
    return absl::OkStatus();
  };
  const std::optional<Line> heading = layout.Names();
  if (heading) layout.ForEachCell(*heading, take).IgnoreError();
  return names;
}

// Gives nothing if one of them could be no key.
std::optional<Tensor> ReadLabels(CsvLayout layout, std::optional<char> decimal) {
  layout.key_column = layout.labels - 1;
  std::vector<std::string> ignored;
  absl::StatusOr<Tensor> labels = ReadKeyCells(layout, decimal, /*distinct=*/false, ignored);
  return labels.ok() ? std::optional(*std::move(labels)) : std::nullopt;
}

}  // namespace

absl::Status CsvLayout::BadCell(const Line& line, const Cell& cell, const std::string& why) const {
  const Cell name = CellsOf(heading, first_named).Seek(cell.column);
  return Invalid(AtLine(line.number, cell.text.empty() ? "the empty cell" : Quote(cell.text),
                        " in column ", cell.column + 1,
                        has_names && !name.text.empty() ? " (" + Quote(name.text) + ") " : " ",
                        why));
}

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

absl::StatusOr<FileContents> ParseCsv(std::string_view text, const ReadOptions& options,
                                      TextInput* input) {
  if (options.axes > 0 && options.text.key_column) {
    return Invalid("a table has a grid (--axes) or keys (--key-column), and not both");
  }
  if (options.axes > kMaxGridAxes) {
    return Invalid("a grid has at most ", kMaxGridAxes, " axes, not ", options.axes);
  }
  if (options.dtype && !HoldsOneNumber(*options.dtype)) {
    return Invalid("text cannot be read as ", std::string(NameOf(*options.dtype)));
  }
  LUTD_RETURN_IF_ERROR(CheckTextOptions(options.text));
  LUTD_ASSIGN_OR_RETURN(const CsvRows rows, FindRows(text, options));
  LUTD_ASSIGN_OR_RETURN(const CsvLayout layout, FindColumns(rows, options));
  const bool is_table = input == nullptr;
  const std::optional<char> decimal = options.text.decimal;
  FileContents contents;
  NamedTensor& table = contents.tensors.emplace_back();
  if (layout.key_column) {
    LUTD_ASSIGN_OR_RETURN(table.keys,
                          ReadKeyCells(layout, decimal, /*distinct=*/is_table, contents.warnings));
    table.tensor.spec = EmptyRows(layout.row_count).spec;
    if (layout.column_count == 0) return contents;
  }
  LUTD_ASSIGN_OR_RETURN(Survey survey, SurveyCells(layout, options));
  if (layout.column_count <= layout.coordinates) {
    return Invalid("it needs ", layout.coordinates + 1,
                   " columns or more, for the coordinates and a ", "value, and has ",
                   layout.column_count);
  }
  const size_t values = layout.column_count - layout.coordinates;
  const DType dtype = options.dtype.value_or(survey.integers ? DType::kInt64 : DType::kFloat64);
  LUTD_ASSIGN_OR_RETURN(table.tensor, ReserveTensor({dtype, {layout.row_count, values}}));
  table.tensor.bytes.resize(table.tensor.spec.size_bytes());
  const bool may_have_keys = is_table && options.axes == 0 && !layout.key_column;
  LUTD_RETURN_IF_ERROR(
      StoreValues(layout, survey.axes, decimal, may_have_keys, table.tensor, contents.warnings));
  if (options.axes == 0 && !layout.key_column && layout.LabelsMayBeKeys()) {
    table.labels = ReadLabels(layout, decimal);
    if (is_table) {
      contents.warnings.push_back(absl::StrCat(
          "the row labels in column ", layout.labels,
          " are left out, so rows go by position; --key-column ", layout.labels,
          " makes them keys, and --columns ", layout.labels + 1, "- ends this warning"));
    }
  }

  const std::vector<std::string> names = CoordinateNames(layout);
  Shape shape;
  for (Knots& knots : survey.axes) {
    shape.push_back(knots.size());
    table.grid.axes.push_back({.positions = std::move(knots), .name = names[shape.size() - 1]});
  }
  if (shape.empty()) shape.push_back(layout.row_count);
  if (values > 1 && !layout.is_matrix) shape.push_back(values);
  table.tensor.spec.shape = shape;
  // One column, or more than a grid has axes, can only be points on a curve, which needs no names.
  if (input != nullptr && values > 1 && values <= kMaxGridAxes &&
      !std::ranges::all_of(names, &std::string::empty)) {
    input->coordinates = names;
    std::ranges::replace(input->coordinates, "", "?");  // A curve refuses an empty name.
  }
  return contents;
}

absl::Status WriteCsv(const std::filesystem::path& path, const TensorView& tensor,
                      const Tensor* keys) {
  const TensorSpec& spec = tensor.spec;
  if (!HoldsOneNumber(spec.dtype)) {
    return Invalid("a text file holds real numbers, not ", ToString(spec), "; use .npy");
  }
  const bool is_float = IsReal(spec.dtype) || IsNarrowFloat(spec.dtype);
  const std::optional<FileFormat> format = FormatOf(path);
  char separator = format == FileFormat::kCsv ? ',' : ' ';
  if (format == FileFormat::kTsv) separator = '\t';
  return WriteFile(path, [&](std::ostream& file) {
    for (uint64_t at = 0; at < tensor.bytes.size() && file;) {
      if (keys != nullptr && at % spec.row_bytes() == 0) {
        file << FormatElementAt(*keys, at / spec.row_bytes()) << separator;
      }
      const std::string text = FormatElement(spec, &tensor.bytes[at]);
      // Without a point it would read back as an integer.
      const bool add_point = is_float && text.find_first_not_of("-0123456789") == std::string::npos;
      at += spec.element_bytes();
      file << text << (add_point ? ".0" : "") << (at % spec.row_bytes() == 0 ? '\n' : separator);
    }
  });
}

}  // namespace lutd::formats
