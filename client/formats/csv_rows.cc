#include "client/formats/csv_rows.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"

namespace lutd::formats {
namespace {

constexpr char kOneColumn = '\n';  // As a delimiter, it never splits a line.

bool Has(std::string_view text, auto part) { return text.find(part) != std::string_view::npos; }

bool HasOnly(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// Whether a line above the rows is a rule such as -----, or a comment that starts with a semicolon.
bool IsDecoration(const CsvRows& rows, const Line& line, const Tally& tally) {
  if (rows.width > 1 && HasOnly(line.text, "-=+|: "))
    return Has(line.text, "---") || Has(line.text, "===");
  if (rows.delimiter != ';') return line.text.starts_with(';');
  return line.text.starts_with("; ") && tally.cells == 2 && tally.text == 1;
}

// Whether the line is a title, names or units, and could not be a row. `above` is the line before.
bool IsHeading(const CsvRows& rows, const Line& line, const Tally& tally, const Tally& above) {
  if (tally.numbers > 0) {  // Only prose, such as "Results of run 5".
    return rows.delimiter == ' ' && tally.first == CellKind::kWord && tally.integers &&
           tally.words >= tally.numbers;
  }
  const bool is_under_names =
      above.cells >= rows.width && above.filled >= std::min<size_t>(rows.width, 2);
  if (is_under_names && tally.filled > tally.text) return false;  // It has a cell such as NA.
  // One word under the names is a damaged value or a row's label, unless it is a unit in brackets.
  if (is_under_names && tally.text == 1 && tally.first == CellKind::kWord) {
    return Has("[(", rows.CellsOf(line)->text[0]);
  }
  if (tally.cells != rows.width) return tally.words > 0;
  // A word over a column of text may be a part of that column.
  for (const Cell& cell : rows.CellsOf(line)) {  // NOLINT(readability-use-anyofallof)
    if (KindOf(cell.text) == CellKind::kWord && !rows.is_text[cell.column]) return true;
  }
  return false;
}

void TakeHeading(CsvRows& rows, const Lines& line) {
  rows.heading = *line;
  rows.body = ++line.begin();
}

// Goes down to the first line that must be a row. The body starts after the last line that cannot
// be one, so a doubtful line is left out only if a heading follows it.
void SkipHeadings(CsvRows& rows, std::optional<uint64_t> header) {
  rows.heading = rows.units = {};
  rows.body = rows.file;
  rows.is_text.clear();
  for (const Cell& cell : rows.CellsOf(rows.sample))
    rows.is_text.push_back(KindOf(cell.text) >= CellKind::kWord);
  rows.width = rows.is_text.size();
  Tally above;
  bool needs_gap = false;  // Under a line such as "Points,100", only an empty line ends the doubt.
  for (Lines line = rows.file; !line.done() && header != 0; ++line) {
    const Tally tally = rows.TallyOf(*line);
    if (tally.filled == 0 && !line->comment.empty()) continue;
    if (header && rows.heading.number == 0) {
      if (tally.filled > 0) TakeHeading(rows, line);
    } else if (IsDecoration(rows, *line, tally)) {
      rows.body = ++line.begin();
      continue;
    } else if (tally.numbers > 0 && (tally.text == 0 || tally.cells == rows.width)) {
      if (tally.first != CellKind::kWord || line->number >= rows.sample.number) break;
      needs_gap = true;
    } else if ((!needs_gap || above.filled == 0) && IsHeading(rows, *line, tally, above)) {
      needs_gap = false;
      // Units leave gaps where a column has none, and the names above them stay the heading.
      const Line names = rows.heading;
      TakeHeading(rows, line);
      if (names.number != 0 && above.cells == tally.cells && above.filled > tally.filled) {
        rows.heading = names;
        rows.units = *line;
      }
    }
    above = tally;
  }
}

// "1,5" on each line is two columns, unless a heading or the option says that it is one number.
// Under a heading of one cell, "1,234.5" and "1 234" are one number too.
absl::StatusOr<bool> IsOneColumn(const CsvRows& rows, const ReadOptions& options) {
  const TextOptions& text = options.text;
  const size_t names = rows.heading.number == 0 ? 0 : rows.TallyOf(rows.heading).cells;
  if (text.delimiter || (rows.delimiter != ',' && (rows.delimiter != ' ' || names != 1)))
    return false;
  Line witness;  // The first row that is split, or one that no writer of two integers would write.
  bool is_odd = false;
  for (const Line& line : rows.body) {
    const std::string_view row = Trim(line.text);
    if (!Has(row, rows.delimiter) || !rows.IsRow(line)) continue;
    const bool is_number = ParseGrouped(row, text.decimal.value_or(',')) ||
                           (names == 1 && ParseGrouped(row, text.decimal.value_or('.')));
    if (!is_number || row.starts_with(',') || row.ends_with(',')) return false;
    const std::string_view fraction = row.substr(row.find(rows.delimiter) + 1);
    const bool odd = row.starts_with("-0,") || (fraction.size() > 1 && fraction[0] == '0' &&
                                                absl::ascii_isdigit(fraction[1]));
    if (witness.number == 0 || (odd && !is_odd)) witness = line;
    is_odd |= odd;
  }
  if (witness.number == 0) return false;
  if (text.decimal == ',') return true;
  if (options.axes > 0) return false;
  if (text.decimal && names == 1) return true;
  if (names == 0 ? !is_odd : names > 1 && !Has(rows.heading.text, ", ")) return false;
  // Words with an empty line under them may be a title, and "Gain, dB" may be one name.
  const bool is_name = text.header || rows.IsRow(*rows.body) || !rows.body->comment.empty();
  if (names == 1 && is_name && ParseNumber(Trim(witness.text), ',')) return true;
  return Invalid(AtLine(witness.number, Quote(witness.text), " may be one number or several; ",
                        "name its decimal mark with --decimal, or split it with --delimiter"));
}

// Returns the column before the line's first cell, if the line has a cell for each later column:
// it may then be a heading with nothing over a column of labels.
std::optional<size_t> FindCorner(const CsvRows& rows, const Line& line, const Tally& tally) {
  Cells cell = rows.CellsOf(line);
  while (cell->text.empty()) ++cell;
  const size_t start = cell->column;
  size_t end = start;
  for (; !cell.done() && !cell->text.empty(); ++cell) ++end;
  if (start == 0 || end - start < tally.filled) return std::nullopt;
  if (!cell.done() && rows.TallyOfColumn(end).filled > 0) return std::nullopt;
  const bool is_first = start == 1 || rows.TallyOfColumn(start - 2).filled == 0;
  return is_first || tally.counts_from == 0 ? std::optional(start - 1) : std::nullopt;
}

enum class Verdict : uint8_t { kRow, kHeading, kEither };

// Judges a first row that has numbers, and no names above it. `rest` holds the rows after it.
Verdict JudgeFirstRow(const CsvRows& rest, const Line& line, uint32_t axes) {
  using enum Verdict;
  const Tally tally = rest.TallyOf(line);
  const Tally sample = rest.TallyOf(rest.sample);
  const auto is_label_and_knots = [](const Tally& of) {
    return of.first == CellKind::kWord && of.numbers >= 3 && of.numbers + 1 == of.filled &&
           of.monotonic();
  };
  // A title that stands apart is no line of the table.
  const bool is_on_top = rest.heading.number == 0 || rest.heading.number + 1 < line.number;
  if (is_label_and_knots(tally) && is_on_top) {
    if (rest.TallyOfColumn(0).text == 0) return kHeading;
    return !tally.integers && is_label_and_knots(rest.TallyOf(rest.first)) ? kRow : kEither;
  }
  if (tally.numbers == 0 || tally.numbers != tally.filled) return kRow;

  // Numbers as the names of columns, with nothing over a column of labels.
  const bool counts = tally.counts_from == 0;
  const bool in_quotes = tally.quoted == tally.cells && sample.quoted < sample.filled;
  const std::optional<size_t> corner = FindCorner(rest, line, tally);
  const bool has_corner = corner.has_value();
  const bool lacks_corner =
      tally.filled == tally.cells && tally.cells + 1 == rest.width &&
      ((counts && tally.numbers > 1) || in_quotes || axes == 2 || line.text.starts_with(' '));
  if (has_corner || lacks_corner) {
    const Tally labels = rest.TallyOfColumn(corner.value_or(0));
    if (labels.filled < labels.cells) return kRow;
    if (in_quotes || labels.text > 0 || (axes == 2 && (has_corner || tally.monotonic())) ||
        (labels.counts_from == 0 && labels.cells > 1) ||
        (counts && has_corner && labels.integers && (tally.numbers > 1 || !sample.integers))) {
      return kHeading;
    }
    return has_corner && (labels.integers || tally.monotonic()) ? kEither : kRow;
  }
  if (in_quotes && !Has(rest.sample.text, '"')) return kEither;

  // pandas numbers the columns of an array: 0,1,2.
  if (!counts || tally.numbers < 2) return kRow;
  for (const Line& row : rest.body) {
    if (rest.TallyOf(row).fractions) return kEither;
  }
  return kRow;
}

bool FindFirst(CsvRows& rows) {
  while (!rows.body.done() && !rows.IsRow(*rows.body)) ++rows.body;
  rows.first = *rows.body;
  return !rows.body.done();
}

absl::Status HeadingOrRow(const Line& line, const Line& heading) {
  return Invalid(AtLine(line.number, Quote(line.text),
                        " may be a heading or a row; say which with ", HeaderFlag(line),
                        " or --header ",
                        heading.number == 0 ? "no" : absl::StrCat(heading.number)));
}

}  // namespace

bool CsvRows::IsRow(const Line& line) const {
  // In one column, "" is how a writer tells an empty cell from a blank line, and #### is a value.
  if (width == 1 && line.text == R"("")") return true;
  if (width > 1 && HasOnly(line.text, "#")) return false;
  for (const Cell& cell : CellsOf(line)) {  // NOLINT(readability-use-anyofallof)
    if (!cell.text.empty()) return true;
  }
  return false;
}

Tally CsvRows::TallyOfColumn(size_t column) const {
  Tally tally;
  for (const Line& line : body) {
    if (!IsRow(line)) continue;
    Cells cell = CellsOf(line);
    while (!cell.done() && cell->column < column) ++cell;
    tally.Add(cell.done() ? Cell{} : *cell);
  }
  return tally;
}

std::string HeaderFlag(const Line& line) {
  return line.number == 1 ? "--header yes" : absl::StrCat("--header ", line.number);
}

absl::StatusOr<CsvRows> FindRows(std::string_view text, const ReadOptions& options) {
  CsvRows rows{Lines(text, Dialect::kSpreadsheet)};
  while (!rows.file.done() && rows.file->number < options.text.header) ++rows.file;
  const Sample sample = TakeSample(rows.file, options.text.delimiter);
  if (sample.row.number == 0)
    return Invalid("it has no numbers", options.text.header > 0 ? " under its heading" : "");
  rows.delimiter = sample.delimiter;
  rows.sample = sample.row;
  SkipHeadings(rows, options.text.header);
  LUTD_ASSIGN_OR_RETURN(const bool is_one_column, IsOneColumn(rows, options));
  if (is_one_column) {
    rows.delimiter = kOneColumn;
    SkipHeadings(rows, options.text.header);
  }
  CsvRows rest = rows;
  if (!FindFirst(rest)) return Invalid("it has no numbers under its heading");
  rows.first = rest.first;
  ++rest.body;
  const Tally names = rows.TallyOf(rows.heading);
  // If the line that --header names is a comment, that may be the heading that was meant.
  if (options.text.header > 0 && rows.heading.number != options.text.header && names.text == 0)
    return HeadingOrRow(rows.heading, {});
  // One cell at the start of a line, over several columns, is a title.
  const bool is_title = names.filled == 1 && rows.width > 1 && names.first != CellKind::kMissing;
  const bool has_names = names.filled > 0 && !is_title;
  // A matrix may have the names of its axes above its knots.
  const bool may_be_knots =
      options.axes == 2 && names.filled < rows.width && rows.CellsOf(rows.first)->text.empty();
  if (options.text.header || (has_names && !may_be_knots) || !FindFirst(rest)) return rows;

  const Verdict verdict = JudgeFirstRow(rest, rows.first, options.axes);
  if (verdict == Verdict::kEither) return HeadingOrRow(rows.first, rows.heading);
  if (verdict == Verdict::kRow) return rows;
  rest.heading = rows.first;
  return rest;
}

}  // namespace lutd::formats
