// Finds a text file's delimiter, and where its heading ends and its rows begin.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/formats/csv_layout.h"
#include "client/formats/file_io.h"

namespace lutd::formats {
namespace {

// Tries each delimiter on the first rows, and keeps the one under which they are most like a table.
// The last of those rows becomes the sample.
void FindDelimiter(CsvRows& rows, std::string_view text, std::optional<char> given) {
  constexpr int kEnoughRows = 100;
  struct Score {  // From the weightiest part to the lightest.
    bool splits = false;
    int clean_rows = 0;  // With numbers and no text.
    int even_rows = 0;   // As wide as the line above.
    size_t numbers = 0;  // In the last row.
    auto operator<=>(const Score&) const = default;
  };
  std::string candidates = given ? std::string(1, *given) : ";|\t, ";
  if (!given) std::erase_if(candidates, [&](char c) { return c != ',' && !Has(text, c); });
  std::vector<Score> scores(candidates.size());
  std::vector<size_t> cells_above(candidates.size());
  int seen = 0;
  for (Lines line = rows.file; !line.done() && seen < kEnoughRows; ++line) {
    const bool has_tabs = !given && Has(Trim(line->text), '\t') && !Has(line->text, ",\t");
    for (size_t i = 0; i < candidates.size(); ++i) {
      rows.delimiter = candidates[i];
      if (has_tabs && Has(", ", rows.delimiter)) continue;  // Between tabs, these are in cells.
      const Tally tally = rows.TallyOf(*line);
      const bool is_even = std::exchange(cells_above[i], tally.cells) == tally.cells;
      if (tally.numbers == 0) continue;
      rows.sample = *line;
      scores[i].splits |= tally.cells > 1 || rows.delimiter == ',';  // The choice for one column.
      scores[i].clean_rows += tally.text == 0 ? 1 : 0;
      scores[i].even_rows += is_even && tally.cells > 1 ? 1 : 0;
      scores[i].numbers = tally.numbers;
    }
    if (rows.sample.number == line->number) ++seen;
  }
  rows.delimiter = candidates[std::ranges::max_element(scores) - scores.begin()];
}

// Whether a line above the rows is a rule such as -----, or a comment that starts with a semicolon.
bool IsDecoration(const CsvRows& rows, const Line& line, const Tally& tally) {
  if (rows.width > 1 && line.text.find_first_not_of("-=+|: ") == std::string_view::npos) {
    return Has(line.text, "---") || Has(line.text, "===");
  }
  if (rows.delimiter != ';') return line.text.starts_with(';');
  return line.text.starts_with("; ") && tally.cells == 2 && tally.text == 1;
}

// Whether the line is a title, names or units, and could not be a row. `above` is the line that
// may have the names, or empty.
bool IsHeading(const CsvRows& rows, const Line& line, const Tally& tally, const Tally& above) {
  if (tally.numbers > 0) {  // Only prose, such as "Results of run 5".
    return rows.delimiter == ' ' && tally.first == CellKind::kWord && tally.integers &&
           tally.words >= tally.numbers;
  }
  bool has_name = tally.words > 0 && tally.cells != rows.width;
  Cells sample = rows.CellsOf(rows.sample);
  for (const Cell& cell : rows.CellsOf(line)) {  // A word over text may be a part of that column.
    has_name |= KindOf(cell.text) == CellKind::kWord &&
                KindOf(sample.Seek(cell.column).text) < CellKind::kWord;
  }
  const bool is_under_names =
      above.cells >= rows.width && above.indent + above.filled >= std::min<size_t>(rows.width, 2);
  if (!has_name || !is_under_names) return has_name;
  // Units are never NA, and a lone first word is a label or a damaged value, unless in brackets.
  return tally.filled == tally.text &&
         (tally.text > 1 || tally.indent > 0 || Has("[(", rows.CellsOf(line)->text[0]));
}

// Goes down to the first line that must be a row. The body starts after the last line that cannot
// be one, so a doubtful line is left out only if a heading follows it.
void SkipHeading(CsvRows& rows, std::optional<uint64_t> header) {
  rows.heading = rows.lowest = {};
  rows.body = rows.file;
  rows.width = rows.TallyOf(rows.sample).cells;
  Tally above;
  bool needs_gap = false;  // Under a line such as "Points,100", only an empty line ends the doubt.
  for (Lines line = rows.file; !line.done() && header != 0; ++line) {
    const Tally tally = rows.TallyOf(*line);
    if (tally.filled == 0) {
      if (line->comment.empty()) above = {}, needs_gap = false;
    } else if (header) {
      rows.heading = rows.lowest = *line;
      rows.body = ++line;
      break;
    } else if (IsDecoration(rows, *line, tally)) {
      rows.body = ++line.begin();
    } else if (tally.numbers > 0 && (tally.text == 0 || tally.cells == rows.width)) {
      if (tally.first != CellKind::kWord || line->number >= rows.sample.number) break;
      needs_gap = true;
    } else if (!needs_gap && IsHeading(rows, *line, tally, above)) {
      // Names stay the heading over their units. Prose of the same width is only a title.
      const bool is_prose = rows.delimiter == ' ' || Has(rows.heading.text, ", ");
      const bool is_units = rows.heading.number != 0 && above.cells == tally.cells &&
                            (is_prose ? above.filled > tally.filled : above.filled >= tally.filled);
      if (!is_units) rows.heading = *line;
      rows.lowest = *line;
      rows.body = ++line.begin();
      above = tally;
    } else if (above.filled == 0) {
      above = tally;
    }
  }
}

// "1,5" on each line is two columns, unless a heading or --decimal says that it is one number.
// Under a heading of one cell, "1,234.5" and "1 234" may be one number too.
absl::StatusOr<bool> IsOneColumn(const CsvRows& rows, const ReadOptions& options) {
  const std::optional<char> decimal = options.text.decimal;
  const size_t names = rows.heading.number == 0 ? 0 : rows.TallyOf(rows.heading).cells;
  if (options.text.delimiter || !Has(names == 1 ? ", " : ",", rows.delimiter)) return false;
  Line witness;  // The first row that is split, or one that no writer of two integers would write.
  bool is_odd = false;
  for (Lines line = rows.body; !line.done(); ++line) {
    const std::string_view row = Trim(line->text);
    if (!Has(row, rows.delimiter) || !rows.IsRow(*line)) continue;
    const bool is_number = ParseCell(row, decimal.value_or(',')) ||
                           (names == 1 && ParseCell(row, decimal.value_or('.')));
    if (!is_number || row.starts_with(',') || row.ends_with(',')) return false;
    const std::string_view fraction = row.substr(row.find(rows.delimiter) + 1);
    const bool odd = row.starts_with("-0,") || (fraction.size() > 1 && fraction[0] == '0' &&
                                                absl::ascii_isdigit(fraction[1]));
    if (witness.number == 0 || (odd && !is_odd)) witness = *line;
    is_odd |= odd;
  }
  const bool may_be_one_name = Has(rows.heading.text, ", ");  // Such as "Gain, dB".
  if (witness.number == 0) return may_be_one_name;
  if (decimal == ',') return true;
  if (options.axes > 0 || (names == 0 ? !is_odd : names > 1 && !may_be_one_name)) return false;
  // Words with an empty line under them may be a title.
  const bool is_name = options.text.header || rows.IsRow(*rows.body) || !rows.body->comment.empty();
  if (names == 1 && (decimal || (is_name && ParseNumber(Trim(witness.text), ',')))) return true;
  return Invalid(AtLine(witness.number, Quote(witness.text), " may be one number or several; ",
                        "name its decimal mark with --decimal, or split it with --delimiter"));
}

// A heading has nothing over a column of labels or knots: it starts with an empty cell, or is a
// cell short. If the line has that shape, returns that column. `rest` has the rows under the line.
std::optional<Tally> FindCorner(const Line& line, const Tally& names, const CsvRows& rest,
                                uint32_t axes) {
  const size_t end = names.indent + names.filled;
  if (rest.CellsOf(line).Seek(end - 1).text.empty()) return std::nullopt;  // It has gaps.
  if (names.indent == 0) {
    const bool is_short =
        end == names.cells && end + 1 == rest.width && rest.TallyOfColumn(end).filled > 0;
    const bool is_marked = Has(" \"", line.text[0]) || (names.counts_from == 0 && end > 1);
    if (!is_short || (axes != 2 && !is_marked)) return std::nullopt;  // A row that was cut off.
  } else if ((end < names.cells && rest.TallyOfColumn(end).filled > 0) ||
             (names.indent > 1 && names.counts_from != 0 &&
              rest.TallyOfColumn(names.indent - 2).filled > 0)) {
    return std::nullopt;  // Other columns would have no name either.
  }
  const Tally column = rest.TallyOfColumn(std::max<size_t>(names.indent, 1) - 1);
  return column.filled == column.cells ? std::optional(column) : std::nullopt;
}

// Whether a first row with no names above it is itself the heading. Gives nothing if it may be
// either. `rest` has the rows after it.
std::optional<bool> HasNumbersForNames(const Line& line, const CsvRows& rest, uint32_t axes) {
  const Tally names = rest.TallyOf(line);
  const Tally sample = rest.TallyOf(rest.sample);
  const auto is_label_and_knots = [](const Tally& tally) {
    return tally.first == CellKind::kWord && tally.numbers >= 3 &&
           tally.numbers + 1 == tally.filled && (tally.rising || tally.falling);
  };
  if (is_label_and_knots(names) &&
      (rest.lowest.number == 0 || rest.lowest.number + 1 < line.number)) {
    if (rest.TallyOfColumn(0).text == 0) return true;
    if (!names.integers && is_label_and_knots(rest.TallyOf(rest.first))) return false;
    return std::nullopt;
  }
  if (names.numbers == 0 || names.numbers != names.filled) return false;

  const bool counts = names.counts_from == 0;  // As pandas numbers the columns of an array.
  const bool in_quotes = names.quoted == names.cells && sample.quoted < sample.filled;
  if (const std::optional<Tally> labels = FindCorner(line, names, rest, axes)) {
    const bool is_index =
        (labels->counts_from == 0 && labels->cells > 1) ||
        (counts && labels->integers && names.indent > 0 && (names.numbers > 1 || !sample.integers));
    if (is_index || in_quotes || labels->text > 0 || axes == 2) return true;
    return labels->integers || names.rising || names.falling ? std::nullopt : std::optional(false);
  }
  if (in_quotes && !Has(rest.sample.text, '"')) return std::nullopt;
  for (Lines row = rest.body; counts && names.numbers > 1 && !row.done(); ++row) {
    if (rest.TallyOf(*row).fractions) return std::nullopt;
  }
  return false;
}

// Whether the first row has the word that --key-column gives, as in pandas' "id,0,1".
bool NamesKeyColumn(const CsvRows& rows, const std::optional<std::string>& key) {
  if (!key || KindOf(*key) != CellKind::kWord) return false;
  Cells cell = rows.CellsOf(rows.first);
  while (!cell.done() && cell->text != *key) ++cell;
  return !cell.done();
}

// Sets `rows.first`, and gives the lines after it.
Lines FindFirstRow(CsvRows& rows) {
  Lines line = rows.body;
  while (!line.done() && !rows.IsRow(*line)) ++line;
  rows.first = line.done() ? Line{} : *line;
  return ++line;
}

}  // namespace

Tally CsvRows::TallyOf(const Line& line) const {
  Tally tally;
  for (const Cell& cell : CellsOf(line)) tally.Add(cell.text, cell.quoted);
  return tally;
}

Tally CsvRows::TallyOfColumn(size_t column) const {
  Tally tally;
  for (const Line& line : body) {
    if (IsRow(line)) tally.Add(CellsOf(line).Seek(column).text, /*is_quoted=*/false);
  }
  return tally;
}

bool CsvRows::IsRow(const Line& line) const {
  if (!line.text.empty() && absl::ascii_isdigit(line.text[0])) return true;
  Cells cell = CellsOf(line);
  while (!cell.done() && cell->text.empty()) ++cell;
  // In one column, "" is how a writer tells an empty cell from an empty line.
  return !cell.done() || (width == 1 && line.text == R"("")");
}

std::string HeaderFlag(const Line& line) {
  if (line.number == 0) return "--header no";
  return line.number == 1 ? "--header yes" : absl::StrCat("--header ", line.number);
}

absl::Status HeadingOrRow(const Line& line, const Line& above) {
  return Invalid(AtLine(line.number, Quote(line.text),
                        " may be a heading or a row; say which with ", HeaderFlag(line), " or ",
                        HeaderFlag(above)));
}

absl::StatusOr<CsvRows> FindRows(std::string_view text, const ReadOptions& options) {
  const std::optional<uint64_t> header = options.text.header;
  CsvRows rows{Lines(text, Dialect::kSpreadsheet)};
  while (!rows.file.done() && rows.file->number < header) ++rows.file;
  FindDelimiter(rows, text, options.text.delimiter);
  SkipHeading(rows, header);
  LUTD_ASSIGN_OR_RETURN(const bool is_one_column,
                        Has(text, rows.delimiter) ? IsOneColumn(rows, options) : false);
  if (is_one_column) {
    rows.delimiter = '\n';  // It never splits a line.
    SkipHeading(rows, header);
  }
  const Lines after_first = FindFirstRow(rows);
  if (rows.sample.number == 0 || rows.first.number == 0) {
    return Invalid("it has no numbers", header > 0 ? " under its heading" : "");
  }
  const Tally names = rows.TallyOf(rows.heading);
  // If the line that --header names is a comment, that may be the heading that was meant.
  if (header > 0 && rows.heading.number != header && names.text == 0) {
    return HeadingOrRow(rows.heading, {});
  }
  // One cell at the start of a line is a title. A matrix may have its axes' names above its knots.
  const bool is_title =
      names.filled < rows.width && ((names.filled == 1 && names.indent == 0) ||
                                    (options.axes == 2 && rows.CellsOf(rows.first)->text.empty()));
  CsvRows rest = rows;
  rest.body = after_first;
  FindFirstRow(rest);
  if (header || (names.filled > 0 && !is_title) || rest.first.number == 0) return rows;
  const std::optional<bool> is_heading = NamesKeyColumn(rows, options.text.key_column)
                                             ? true
                                             : HasNumbersForNames(rows.first, rest, options.axes);
  if (!is_heading) return HeadingOrRow(rows.first, rows.lowest);
  rest.heading = rest.lowest = rows.first;
  return *is_heading ? rest : rows;
}

}  // namespace lutd::formats
