// Finds which columns of a text file's rows are read, and checks that each row has them.
#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/formats/csv_layout.h"
#include "client/formats/file_io.h"

namespace lutd::formats {
namespace {

// The lines that set the bounds of the table's width.
struct Extent {
  uint64_t widest = 0;  // The first that fills the last column in use.
  Line shortest;
  size_t shortest_cells = SIZE_MAX;
};

// Whether a comment has the shape of a row whose first cell starts with the comment's mark: a
// spreadsheet's #### or #Error, or one of a column of labels.
bool MayBeRow(const CsvRows& rows, const Lines& line, bool is_under_comment) {
  const std::string_view comment = line->comment;
  const Line as_row{.text = comment};
  const Tally tally = rows.TallyOf(as_row);
  if (comment.size() < 2 || tally.cells != rows.width || tally.text != 1) return false;
  if (comment.find_first_not_of('#') == std::string_view::npos) {  // Beside a comment, a banner.
    const Line next = *++line.begin();
    return !is_under_comment && !(next.text.empty() && next.comment.starts_with("# "));
  }
  const bool is_error = absl::ascii_isupper(comment[1]) && !Has(rows.CellsOf(as_row)->text, ' ');
  const bool is_on_top = rows.heading.number == 0 && line->number < rows.first.number;
  if (tally.numbers == 0) return is_error && !is_on_top;
  const bool has_labels = KindOf(rows.CellsOf(rows.first)->text) >= CellKind::kWord;
  return is_error || has_labels || comment.starts_with("###");
}

// Marks the columns that the line fills as in use, and returns how many cells it has.
size_t UseColumns(CsvLayout& layout, const Line& line, Extent& extent) {
  size_t cells = 0;
  for (const Cell& cell : layout.CellsOf(line)) {
    ++cells;
    if (cell.text.empty()) continue;
    if (cells > layout.in_use.size()) layout.in_use.resize(cells), extent.widest = line.number;
    layout.in_use[cell.column] = true;
  }
  return cells;
}

// Counts the rows, and refuses any line among them that may be one more.
absl::Status Measure(CsvLayout& layout, bool allows_gaps, Extent& extent) {
  uint64_t gap = 0;      // The first empty line under a row.
  uint64_t comment = 0;  // The last comment.
  for (Lines line = layout.body; !line.done(); ++line) {
    if (layout.IsRow(*line)) {
      if (gap != 0 && !allows_gaps) {
        return Invalid(
            AtLine(gap, "it is empty, and to leave it out would move each later row; ",
                   "delete it or fill it in. Only rows with coordinates (--axes), or with a key "
                   "beside their values, may have gaps"));
      }
      ++layout.row_count;
      const size_t cells = UseColumns(layout, *line, extent);
      if (cells < extent.shortest_cells) extent.shortest = *line, extent.shortest_cells = cells;
    } else if (line->comment.empty()) {
      if (gap == 0 && layout.row_count > 0) gap = line->number;
    } else if (MayBeRow(layout, line, comment != 0 && comment + 1 == line->number)) {
      return Invalid(AtLine(line->number, Quote(line->comment), " may be a comment or a row; ",
                            "delete it, or put its first cell in double quotes"));
    } else {
      comment = line->number;
    }
  }
  return absl::OkStatus();
}

// Returns how many of the first columns hold row labels, as pandas and R write them. Such a column
// has no name, and holds text or an index. One with no name that holds anything else is refused.
absl::StatusOr<size_t> CountLabels(const CsvLayout& layout, const Tally& names,
                                   const ReadOptions& options) {
  const uint32_t axes = options.axes;
  const size_t width = layout.in_use.size();
  size_t unnamed = names.indent;
  Cells name = layout.CellsOf(layout.heading);
  while (name.Seek(unnamed).text.starts_with("Unnamed: 0")) ++unnamed;  // After a round trip.
  const size_t count = std::max<size_t>(unnamed, 1);
  if (count >= width || (unnamed == 1 && axes + 1 == width)) return 0;  // None can be spared.

  // R's heading is a cell short, and its labels are in quotes even with no heading.
  const bool is_short = names.filled == names.cells && names.cells + 1 == width;
  const Tally first = layout.TallyOf(layout.first);
  const bool in_quotes = layout.CellsOf(layout.first)->quoted && first.quoted == 1 &&
                         (is_short || (names.cells < width && first.text == 0));
  // What was taken for units may be the real heading, with its empty first cell.
  const bool is_disputed = layout.TallyOf(layout.lowest).indent > 0;
  if (unnamed == 0 && !is_short && !in_quotes && !is_disputed) return 0;

  const Tally labels = layout.TallyOfColumn(count - 1);
  if (labels.filled == 0) return 0;
  const bool counts = labels.counts_from == 0 || labels.counts_from == 1;
  // A title may happen to be a cell short, if it has no delimiter or only spaces.
  const bool may_be_title = layout.delimiter != ' ' ? names.cells == 1
                                                    : !layout.heading.text.starts_with(' ') &&
                                                          (names.cells == 1 || labels.words == 0);
  if (unnamed > 0 || in_quotes || (is_short && !may_be_title)) {
    const bool is_index =
        (counts && labels.cells > 1) ||
        (labels.integers && axes != 1 && (unnamed == 1 || (is_short && in_quotes)));
    const bool names_the_rest = unnamed == 0 || names.indent + names.filled >= width;
    if (labels.text > labels.numbers || (is_index && names_the_rest)) return count;
  } else if (is_short ? !counts : labels.counts_from != 0) {
    return 0;
  }
  if (options.text.key_column == absl::StrCat(count)) return count;
  const bool may_be_keys = labels.integers && labels.text == 0 && axes == 0;
  return Invalid(AtLine(layout.first.number, "column ", count,
                        " has no name, and may hold row labels or data; --columns ", count + 1,
                        "- leaves it out, and --columns 1- reads it"),
                 may_be_keys ? absl::StrCat("; for keys, say --key-column ", count) : "");
}

// pandas gives each level of the columns' names a line, and then the index's name. Those lines may
// hold numbers, and start with the level's name, if it has one, where a row has its label.
bool MayHaveMoreLevels(const CsvLayout& layout) {
  constexpr size_t kMaxLevels = 4;
  const Tally first = layout.TallyOf(layout.first);
  if (first.first != CellKind::kWord) return first.indent > 0;
  const Tally labels = layout.TallyOfColumn(0);
  Cells names = layout.CellsOf(layout.heading, layout.first_named);
  const std::string_view first_name = names.Seek(1).text;
  return names.Seek(2).text == first_name || (first.filled == 1 && layout.lowest.number > 1) ||
         (labels.words < kMaxLevels && labels.words < labels.cells);
}

// Whether the heading shows that the rows were split at the wrong places.
bool ContradictsRows(const CsvLayout& layout, const Tally& names) {
  const size_t width = layout.in_use.size();
  if (layout.delimiter != ' ') return names.cells > 1 && !layout.has_names;
  // Names may have spaces in them. But between single spaces, an empty cell cannot be seen.
  const std::string_view heading = layout.heading.text;
  const std::string_view row = layout.first.text;
  const size_t cells = names.cells + (heading.starts_with(' ') && !row.starts_with(' ') ? 1 : 0);
  size_t spaces = std::ranges::count(row, ' ');
  for (const Cell& cell : Cells(row, ' ')) spaces -= std::ranges::count(cell.text, ' ');
  return cells > width && cells == spaces + 1 && !Has(heading, "  ");
}

// Returns the columns that a word of `flag` stands for.
absl::StatusOr<ColumnRange> FindRange(const CsvLayout& layout, const char* flag,
                                      std::string_view word) {
  const size_t width = layout.in_use.size();
  const size_t dash = word.find('-');
  const size_t first = ParseInteger<size_t>(word.substr(0, dash)).value_or(0);
  // With no dash, this parses the whole word again.
  const size_t last =
      word.ends_with('-') ? width : ParseInteger<size_t>(word.substr(dash + 1)).value_or(0);
  std::optional<ColumnRange> found;
  if (first >= 1 && first <= last && last <= width) found = {first - 1, last};
  if (found && Has(word, '-')) return *found;
  const std::array headings = {layout.Names().value_or(Line{}),
                               layout.has_names ? layout.lowest : Line{}};
  // Letter case counts only if some name is spelled just as the word is.
  for (const bool ignores_case : {false, true}) {
    if (found && ignores_case) break;
    for (const Line& line : headings) {
      for (const Cell& name : layout.CellsOf(line, layout.first_named)) {
        const bool matches = ignores_case
                                 ? absl::EqualsIgnoreCase(std::string(name.text), std::string(word))
                                 : name.text == word;
        if (!matches || word.empty() || name.column >= width) continue;
        if (found && found->first != name.column) {
          return Invalid(flag, ": ", Quote(word), " may be column ", found->second, " or ",
                         name.column + 1, "; give a range, such as ", found->second, "-",
                         found->second);
        }
        found = {name.column, name.column + 1};
      }
    }
  }
  if (found) return *found;
  return Invalid(flag, ": ", Quote(word), " is not a name in a heading of all columns, or a ",
                 "number or a range from 1 to ", width);
}

absl::StatusOr<size_t> FindKeyColumn(const CsvLayout& layout, size_t labels,
                                     std::string_view word) {
  // pandas may call another column "1". That is not meant if the index holds ids.
  if (labels == 1 && word == "1" && layout.TallyOfColumn(0).counts_from != 0) return 0;
  LUTD_ASSIGN_OR_RETURN(const ColumnRange range, FindRange(layout, "--key-column", Trim(word)));
  if (range.second - range.first > 1) return Invalid("--key-column takes one column");
  return range.first;
}

absl::Status PickColumns(CsvLayout& layout, const TextOptions& options) {
  std::vector<bool>& in_use = layout.in_use;
  in_use.assign(in_use.size(), false);
  for (const std::string& word : options.columns) {
    ColumnRange range;
    if (layout.key_column && word == options.key_column) {
      range = {*layout.key_column, *layout.key_column + 1};
    } else {
      LUTD_ASSIGN_OR_RETURN(range, FindRange(layout, "--columns", Trim(word)));
    }
    for (size_t column = range.first; column < range.second; ++column) {
      if (in_use[column]) return Invalid("--columns has column ", column + 1, " twice");
      in_use[column] = true;
    }
    layout.ranges.push_back(range);
  }
  if (layout.lowest.number == layout.heading.number) return absl::OkStatus();
  // A line of units with none for these columns may be a row that has only a remark.
  for (const Cell& cell : layout.CellsOf(layout.lowest, layout.first_named)) {
    const bool is_read = cell.column < in_use.size() && in_use[cell.column];
    if (is_read && !cell.text.empty()) return absl::OkStatus();
  }
  return HeadingOrRow(layout.lowest, layout.heading);
}

// Whether all columns in use but the first, which is `corner`, have numbers for names.
absl::StatusOr<bool> IsMatrix(const CsvLayout& layout, const Tally& names, size_t corner,
                              const ReadOptions& options) {
  const size_t width = std::count(layout.in_use.begin(), layout.in_use.end(), true);
  if (options.axes != 2 || names.numbers == 0 || names.numbers + 1 < width) return false;
  if (names.counts_from != 0) return true;
  // pandas numbers the columns of an array, which may hold two coordinates and a value.
  if (names.numbers >= width) return false;
  const Tally labels = layout.TallyOfColumn(corner);
  if (width < 4 || !options.text.columns.empty() || !labels.integers ||
      (labels.counts_from != 0 && (labels.rising || labels.falling))) {
    return true;
  }
  return Invalid(AtLine(layout.heading.number, Quote(layout.heading.text),
                        " may be a matrix's knots (--columns 1-), ",
                        "or may number columns of coordinates (--columns 2-)"));
}

}  // namespace

bool CsvLayout::LabelsMayBeKeys() const {
  if (labels == 0) return false;
  const Tally column = TallyOfColumn(labels - 1);
  return column.text == 0 && column.integers && column.counts_from != 0 && column.counts_from != 1;
}

std::optional<Line> CsvLayout::Names() const {
  if (has_names) return heading;
  Lines line = body;
  while (line->number + 1 < first.number) ++line;
  const size_t start = line->comment.find_first_not_of("#%/ ");
  if (!Trim(line->text).empty() || start == std::string_view::npos) return std::nullopt;
  const Line names{line->number, line->comment.substr(start)};
  const Tally tally = TallyOf(names);
  if (tally.words != tally.cells || tally.cells != in_use.size()) return std::nullopt;
  return names;
}

absl::StatusOr<CsvLayout> FindColumns(const CsvRows& rows, const ReadOptions& options) {
  CsvLayout layout{rows};
  const std::vector<bool>& in_use = layout.in_use;
  Extent extent;
  // A row that has coordinates or a key does not go by its position. A key alone may.
  const std::optional<std::string>& key = options.text.key_column;
  const bool reads_only_key = key && options.text.columns == std::vector{*key};
  const bool has_keyed_rows = key && rows.width > 1 && !reads_only_key;
  LUTD_RETURN_IF_ERROR(Measure(layout, options.axes > 0 || has_keyed_rows, extent));
  // A named column stays, even if it is empty. Between spaces, a name may be several cells.
  const Tally names = rows.TallyOf(rows.heading);
  if (names.cells == rows.width || (names.cells > 1 && rows.delimiter != ' ')) {
    UseColumns(layout, rows.heading, extent);
  }
  const size_t width = in_use.size();
  if (width == 0) return Invalid("it has no numbers");
  const size_t corner = std::ranges::find(in_use, true) - in_use.begin();

  LUTD_ASSIGN_OR_RETURN(layout.is_matrix, IsMatrix(layout, names, corner, options));
  const absl::StatusOr<size_t> labels = layout.is_matrix ? 0 : CountLabels(layout, names, options);
  const bool has_corner = layout.is_matrix || labels.value_or(0) > 0;
  if (has_corner && names.cells + 1 == width) layout.first_named = 1;
  const size_t named = names.filled > 0 ? names.cells + layout.first_named : 0;
  layout.has_names = named == width || (named > width && rows.delimiter != ' ');
  if (!options.text.header && labels.value_or(0) == 1 && MayHaveMoreLevels(layout)) {
    return Invalid(AtLine(
        rows.first.number, Quote(rows.first.text),
        " may be a row, or more of the heading; name the heading's last line with --header"));
  }
  if (options.text.columns.empty()) {
    LUTD_RETURN_IF_ERROR(labels.status());
    if (ContradictsRows(layout, names)) {
      return Invalid(AtLine(rows.heading.number, "the heading has ", names.cells,
                            " cells, but line ", extent.widest, " has ", width,
                            "; say which to read with --columns"));
    }
  }
  if (key) {
    LUTD_ASSIGN_OR_RETURN(layout.key_column, FindKeyColumn(layout, labels.value_or(0), *key));
  }
  if (!options.text.columns.empty()) {
    LUTD_RETURN_IF_ERROR(PickColumns(layout, options.text));
    layout.is_matrix &= layout.ranges[0].first == corner;
  } else {
    layout.labels = labels.value_or(0);
    std::fill_n(layout.in_use.begin(), layout.labels, false);
    layout.ranges = {{0, width}};
  }
  if (layout.key_column) layout.in_use[*layout.key_column] = true;
  layout.column_count = std::count(in_use.begin(), in_use.end(), true);
  layout.coordinates = layout.is_matrix ? 1 : options.axes;

  // A row may lack cells at its end only if all that are read come before any that is not.
  const bool reads_start = std::ranges::is_sorted(in_use, std::greater());
  if (extent.shortest_cells >= (reads_start ? layout.column_count : width)) {
    if (layout.key_column) layout.in_use[*layout.key_column] = false, --layout.column_count;
    return layout;
  }
  return Invalid(AtLine(extent.shortest.number, "it ends after column ", extent.shortest_cells,
                        ", but line ", extent.widest, " has a column ", width),
                 "; complete or delete ", Quote(extent.shortest.text),
                 ", or check --header, --decimal and --columns");
}

}  // namespace lutd::formats
