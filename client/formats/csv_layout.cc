#include "client/formats/csv_layout.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"

namespace lutd::formats {
namespace {

// The lines that set the bounds of the table's width.
struct Extent {
  Line widest;  // The first that fills the last column in use.
  Line shortest;
  size_t shortest_cells = SIZE_MAX;
};

// Refuses a comment among the rows that may be a row whose first cell starts with the comment's
// mark: a spreadsheet's error such as #Error, or one of a column of labels.
absl::Status CheckComments(const CsvRows& rows) {
  std::optional<bool> has_labels;
  for (const Line& line : rows.body) {
    if (line.comment.size() < 2 || rows.IsRow(line)) continue;
    const Cells cells(line.comment, rows.delimiter);
    const Tally tally(cells);
    if (tally.cells != rows.width || tally.text != 1) continue;
    const bool is_error =
        absl::ascii_isupper(line.comment[1]) && cells->text.find(' ') == std::string_view::npos;
    if (!has_labels) has_labels = rows.TallyOfColumn(0).text > 0;
    if (tally.numbers > 0
            ? is_error || *has_labels || line.comment.starts_with("###")
            : is_error && (rows.heading.number != 0 || line.number > rows.first.number)) {
      return Invalid(AtLine(line.number, Quote(line.comment), " may be a comment or a row; ",
                            "delete it, or put its first cell in double quotes"));
    }
  }
  return absl::OkStatus();
}

// Counts the rows, and marks the columns in which any has something as read.
absl::StatusOr<Extent> Measure(CsvLayout& layout, uint32_t axes) {
  const CsvRows& rows = layout.rows;
  Extent extent;
  uint64_t gap = 0;  // The first empty line under a row.
  for (const Line& line : rows.body) {
    if (!rows.IsRow(line)) {
      const bool is_empty = line.comment.empty() && !line.text.starts_with('#');
      if (is_empty && gap == 0 && layout.row_count > 0) gap = line.number;
      continue;
    }
    if (gap != 0 && axes == 0) {
      return Invalid(
          AtLine(gap, "it is empty, and to leave it out would move each later row; ",
                 "delete it or fill it in. Only rows with coordinates (--axes) may have gaps"));
    }
    ++layout.row_count;
    size_t cells = 0;
    for (const Cell& cell : rows.CellsOf(line)) {
      ++cells;
      if (cell.text.empty()) continue;
      if (cells > layout.is_read.size()) layout.is_read.resize(cells), extent.widest = line;
      layout.is_read[cell.column] = true;
    }
    if (cells < extent.shortest_cells) extent.shortest = line, extent.shortest_cells = cells;
  }
  return extent;
}

// pandas and R leave the column of row labels without a name: its heading is empty, or the heading
// is a cell short. Returns how many such columns there are, or an error if they may be data.
absl::StatusOr<size_t> CountLabels(const CsvLayout& layout, const ReadOptions& options) {
  const CsvRows& rows = layout.rows;
  const size_t width = layout.is_read.size();
  const Tally names = rows.TallyOf(rows.heading);
  const Tally first = rows.TallyOf(rows.first);
  size_t unnamed = 0;
  for (Cells name = layout.Names(); names.filled > 0 && !name.done(); ++name, ++unnamed) {
    // pandas calls such a column "Unnamed: 0" when it reads the file and writes it again.
    if (!name->text.empty() && !name->text.starts_with("Unnamed: 0")) break;
  }
  const bool is_short = names.filled > 0 && names.cells + 1 == width && unnamed == 0;
  const bool in_quotes = rows.CellsOf(rows.first)->quoted && first.quoted == 1 && width > 1 &&
                         first.first == CellKind::kNumber && names.cells < width;
  // The line that was taken for units may be the real heading, with its empty first cell.
  const bool is_disputed = rows.units.number != 0 && rows.CellsOf(rows.units)->text.empty() &&
                           rows.TallyOfColumn(0).counts_from == 0;
  if (unnamed >= width || (unnamed == 0 && !is_short && !in_quotes && !is_disputed)) return 0;

  const size_t count = std::max<size_t>(unnamed, 1);
  const Tally labels = rows.TallyOfColumn(count - 1);
  if (labels.filled == 0) return 0;
  const bool counts = labels.counts_from == 0 || labels.counts_from == 1;
  // A title may happen to be one cell short, if it has no delimiter or only spaces.
  const bool may_be_title =
      names.words > 0 &&
      (rows.delimiter == ' ' ? !rows.heading.text.starts_with(' ') : names.cells == 1);
  if (unnamed > 0) {
    const bool is_index = labels.integers && unnamed == 1 && options.axes != 1;
    const bool names_the_rest = names.filled + unnamed >= width;
    if (options.axes + 1 == width && unnamed == 1) return 0;  // They can only be coordinates.
    if (labels.text > 0 || (names_the_rest && (counts || is_index))) return count;
  } else if (is_short) {
    const bool are_names = labels.numbers == 0 && (labels.words > 0 || !may_be_title);
    if (are_names || in_quotes || (counts && labels.cells > 1 && !may_be_title)) return 1;
    if (may_be_title && !counts) return 0;
  } else if (counts && in_quotes) {
    return 1;
  }
  return Invalid(AtLine(rows.first.number, "column ", count,
                        " has no name, and may hold row labels or data; ", "--columns ", count + 1,
                        "- leaves it out, and --columns 1- reads it"));
}

// pandas writes columns with several levels of names as several lines, which may hold numbers.
// Under those it may write a line with only the index's name.
absl::Status CheckLevels(const CsvLayout& layout) {
  const CsvRows& rows = layout.rows;
  const auto has_word = [&](const Line& line) {
    return KindOf(rows.CellsOf(line)->text) == CellKind::kWord;
  };
  Cells name = ++layout.Names();
  const std::string_view first_name = name->text;
  ++name;
  const bool repeats = !name.done() && name->text == first_name;
  bool is_doubtful = rows.CellsOf(rows.first)->text.empty() || (repeats && has_word(rows.first));
  for (Lines line = rows.body; !line.done() && has_word(*line); ++line) {
    if (rows.TallyOf(*line).filled > 1) continue;
    is_doubtful |=
        line->number == rows.first.number ? rows.heading.number > 1 : !has_word(rows.sample);
    break;
  }
  if (!is_doubtful) return absl::OkStatus();
  return Invalid(
      AtLine(rows.first.number, Quote(rows.first.text),
             " may be a row, or more of the heading; name the heading's last line with --header"));
}

// A line of units with none for any column that is read may be a row that has only a remark.
absl::Status CheckUnits(const CsvLayout& layout) {
  const Line& units = layout.rows.units;
  if (units.number == 0) return absl::OkStatus();
  for (const Cell& cell : layout.rows.CellsOf(units)) {
    if (!cell.text.empty() && cell.column < layout.is_read.size() && layout.is_read[cell.column])
      return absl::OkStatus();
  }
  return Invalid(AtLine(units.number, Quote(units.text),
                        " may be units or a row; leave it out with ", HeaderFlag(units),
                        ", or write nan in its empty cells"));
}

// A heading that was split as the rows are must have a cell for each of their columns.
absl::Status CheckHeadingWidth(const CsvLayout& layout, const Extent& extent) {
  const CsvRows& rows = layout.rows;
  const std::string_view heading = rows.heading.text;
  const size_t names = rows.TallyOf(rows.heading).cells;
  const size_t width = layout.is_read.size();
  bool fits = names <= 1 || names + layout.first_named >= width;
  if (rows.delimiter == ' ') {
    // Names may have spaces in them. But between single spaces, an empty cell cannot be seen.
    const size_t indent = heading.starts_with(' ') && !rows.first.text.starts_with(' ') ? 1 : 0;
    size_t spaces = std::ranges::count(rows.first.text, ' ');
    for (const Cell& cell : rows.CellsOf(rows.first)) spaces -= std::ranges::count(cell.text, ' ');
    fits = names + indent <= width || heading.find("  ") != std::string_view::npos ||
           names + indent != spaces + 1;
  }
  if (fits) return absl::OkStatus();
  return Invalid(AtLine(rows.heading.number, "the heading has ", names, " cells, but line ",
                        extent.widest.number, " has ", width,
                        "; say which to read with --columns"));
}

// Returns the first column that a word of --columns stands for, and the one after the last.
absl::StatusOr<std::pair<size_t, size_t>> FindColumns(const CsvLayout& layout,
                                                      std::string_view word) {
  const size_t width = layout.is_read.size();
  const size_t dash = word.find('-');
  const size_t first = ParseInteger<size_t>(word.substr(0, dash)).value_or(0);
  size_t last = first;
  if (dash != std::string_view::npos) {
    last = word.ends_with('-') ? width : ParseInteger<size_t>(word.substr(dash + 1)).value_or(0);
  }
  std::optional<std::pair<size_t, size_t>> found;
  if (first >= 1 && first <= last && last <= width) found = {first - 1, last};
  if (found && dash != std::string_view::npos) return *found;

  const CsvRows& rows = layout.rows;
  for (Lines line = rows.file; line->number < rows.first.number; ++line) {
    const size_t end = rows.TallyOf(*line).cells + layout.first_named;
    if (end < width || (end > width && rows.delimiter == ' ')) continue;
    for (const Cell& name : rows.CellsOf(*line, layout.first_named)) {
      if (name.text != word || word.empty() || name.column >= width) continue;
      if (found && found->first != name.column) {
        return Invalid("--columns: ", Quote(word), " may be column ", found->second, " or ",
                       name.column + 1, "; give a range, such as ", found->second, "-",
                       found->second);
      }
      found = {name.column, name.column + 1};
    }
  }
  if (found) return *found;
  return Invalid("--columns: ", Quote(word), " is not a name in a heading of all columns, or a ",
                 "number or a range from 1 to ", width);
}

absl::Status PickColumns(CsvLayout& layout, const std::vector<std::string>& words) {
  layout.is_read.assign(layout.is_read.size(), false);
  size_t slot = 0;
  for (const std::string& word : words) {
    LUTD_ASSIGN_OR_RETURN(const auto range, FindColumns(layout, Trim(word)));
    for (size_t column = range.first; column < range.second; ++column) {
      if (layout.is_read[column]) return Invalid("--columns has column ", column + 1, " twice");
      layout.is_read[column] = true;
    }
    layout.slots[range.first] = slot;
    slot += range.second - range.first;
  }
  return absl::OkStatus();
}

// Whether all columns in use but the first, which is `corner`, have numbers for names.
absl::StatusOr<bool> IsMatrix(const CsvLayout& layout, size_t corner, const ReadOptions& options) {
  const CsvRows& rows = layout.rows;
  const Tally names = rows.TallyOf(rows.heading);
  const size_t width = std::count(layout.is_read.begin(), layout.is_read.end(), true);
  if (options.axes != 2 || names.numbers == 0 || names.numbers + 1 < width) return false;
  if (names.counts_from != 0) return true;
  // pandas numbers the columns of an array, which may hold two coordinates and a value.
  if (names.numbers >= width) return false;
  const Tally labels = rows.TallyOfColumn(corner);
  if (width < 4 || !options.text.columns.empty() || !labels.integers ||
      (labels.counts_from != 0 && labels.monotonic())) {
    return true;
  }
  return Invalid(AtLine(rows.heading.number, Quote(rows.heading.text), " may be a matrix's knots ",
                        "(--columns 1-), or may number columns of coordinates (--columns 2-)"));
}

}  // namespace

absl::Status CsvLayout::BadCell(const Line& line, const Cell& cell, const std::string& why) const {
  Cells name = Names();
  while (!name.done() && name->column < cell.column) ++name;
  const bool has_name = !name.done() && name->column == cell.column && !name->text.empty() &&
                        rows.TallyOf(rows.heading).cells + first_named == rows.width;
  return Invalid(AtLine(line.number, cell.text.empty() ? "the empty cell" : Quote(cell.text),
                        " in column ", cell.column + 1,
                        has_name ? " (" + Quote(name->text) + ") " : " ", why));
}

absl::StatusOr<CsvLayout> FindLayout(std::string_view text, const ReadOptions& options) {
  LUTD_ASSIGN_OR_RETURN(const CsvRows rows, FindRows(text, options));
  LUTD_RETURN_IF_ERROR(CheckComments(rows));
  CsvLayout layout{rows};
  std::vector<bool>& is_read = layout.is_read;
  LUTD_ASSIGN_OR_RETURN(Extent extent, Measure(layout, options.axes));
  // A named column stays, even if it is empty. Between spaces, a name may be several cells.
  const size_t names = rows.TallyOf(rows.heading).cells;
  const bool names_columns = names == rows.width || (names > 1 && rows.delimiter != ' ');
  for (const Cell& name : layout.Names()) {
    if (name.text.empty() || !names_columns) continue;
    if (name.column >= is_read.size())
      is_read.resize(name.column + 1), extent.widest = rows.heading;
    is_read[name.column] = true;
  }
  const size_t width = is_read.size();
  const size_t corner = std::ranges::find(is_read, true) - is_read.begin();

  LUTD_ASSIGN_OR_RETURN(layout.is_matrix, IsMatrix(layout, corner, options));
  const absl::StatusOr<size_t> labels = layout.is_matrix ? 0 : CountLabels(layout, options);
  if ((layout.is_matrix || labels.value_or(0) > 0) && names + 1 == width) {
    layout.first_named = 1;
  }
  if (!options.text.header && labels.value_or(0) == 1) LUTD_RETURN_IF_ERROR(CheckLevels(layout));
  if (options.text.columns.empty()) {
    LUTD_RETURN_IF_ERROR(labels.status());
    LUTD_RETURN_IF_ERROR(CheckHeadingWidth(layout, extent));
    std::fill_n(is_read.begin(), *labels, false);
  } else {
    LUTD_RETURN_IF_ERROR(PickColumns(layout, options.text.columns));
    layout.is_matrix =
        layout.is_matrix && layout.slots.contains(corner) && layout.slots[corner] == 0;
    LUTD_RETURN_IF_ERROR(CheckUnits(layout));
  }
  layout.column_count = std::count(is_read.begin(), is_read.end(), true);
  if (layout.column_count == 0) return Invalid("it has no numbers");

  // A row may lack cells at its end only if all that are read come before any that is not.
  const bool reads_start = std::ranges::is_sorted(is_read, std::greater());
  if (extent.shortest_cells < (reads_start ? layout.column_count : width)) {
    return Invalid(AtLine(extent.shortest.number, "it ends after column ", extent.shortest_cells,
                          ", but line ", extent.widest.number, " has a column ", width),
                   "; complete or delete ", Quote(extent.shortest.text),
                   ", or check --header, --decimal and --columns");
  }
  return layout;
}

}  // namespace lutd::formats
