#include "client/formats/csv_layout.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"
#include "client/formats/numbers.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

// Whether the cell is empty, or a word such as NA that stands for empty.
bool IsMissing(std::string_view cell) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"});
  return std::ranges::find(kWords, cell) != kWords.end();
}

using Cells = std::vector<std::string_view>;

constexpr size_t kNone = std::string_view::npos;

bool Has(std::string_view text, auto part) { return text.find(part) != kNone; }

// Takes a point or a comma as the decimal mark.
std::optional<Number> ParseWithEitherMark(std::string_view cell) {
  return ParseNumber(cell, Has(cell, ',') ? ',' : '.');
}

bool IsNumber(std::string_view cell) { return ParseWithEitherMark(cell).has_value(); }

bool StartsLikeNumber(std::string_view cell) {
  // UTF-8's dashes and currency signs take three bytes from 0xE2, or two from 0xC2.
  if (cell.size() > 3 && cell.starts_with('\xe2')) cell.remove_prefix(3);
  if (cell.size() > 2 && cell.starts_with('\xc2')) cell.remove_prefix(2);
  const size_t at = cell.find_first_not_of("+-.(\"'$<>~");
  return at != kNone && absl::ascii_isdigit(cell[at]);
}

// Whether the line holds only numbers, whatever the separator turns out to be.
bool IsAllNumbers(std::string_view line) {
  std::string spaced(line);
  std::ranges::replace_if(spaced, [](char c) { return Has(",;|\"", c); }, ' ');
  const Cells cells = SplitCells(spaced, ' ');
  return std::ranges::any_of(cells, IsNumber) &&
         std::ranges::all_of(cells, [](auto cell) { return IsNumber(cell) || IsMissing(cell); });
}

// Whether the line looks like "0,5 1,5".
bool IsSpacedWithDecimalCommas(std::string_view line) {
  const Cells cells = SplitCells(line, ' ');
  return cells.size() > 1 && std::ranges::all_of(cells, [](std::string_view cell) {
           return IsNumber(cell) && !cell.starts_with(',') && !cell.ends_with(',');
         });
}

// Looks only at rows of numbers, since a title may hold any punctuation.
char FindSeparator(std::span<const Line> lines) {
  constexpr size_t kEnoughRows = 100;
  std::vector<std::string_view> sample;
  for (size_t i = 0; i < lines.size() && sample.size() < kEnoughRows; ++i) {
    if (IsAllNumbers(lines[i].text)) sample.push_back(lines[i].text);
  }
  if (sample.empty()) sample.push_back(lines.back().text);
  const auto splits = [&](char separator, bool trim = true) {
    return std::ranges::any_of(sample, [&](std::string_view line) {
      return SplitCells(trim ? Trim(line) : line, separator).size() > 1;
    });
  };
  if (splits(';')) return ';';
  if (splits('|')) return '|';
  // A comma between tabs is a decimal mark, unless the tabs only line the columns up.
  if (splits('\t') && !Has(sample.front(), ",\t")) return '\t';
  if (splits(',') && !std::ranges::all_of(sample, IsSpacedWithDecimalCommas)) return ',';
  return !splits(' ') && splits('\t', /*trim=*/false) ? '\t' : ' ';
}

// Whether the cells name all of the columns.
bool IsFullHeader(const Cells& cells, size_t width) {
  return cells.size() == width && std::ranges::none_of(cells, [](std::string_view cell) {
           return cell.empty() || IsNumber(cell);
         });
}

// A damaged first row must not pass for a header, so a header may not start like a row.
bool IsHeader(const Cells& cells, size_t last_row_width) {
  if (cells[0].starts_with('#')) return false;  // A spreadsheet's error, since it is no comment.
  if (std::ranges::any_of(cells, IsNumber)) {
    return !IsMissing(cells[0]) && !IsNumber(cells[0]) && !StartsLikeNumber(cells[0]);
  }
  return cells.size() != last_row_width || !std::ranges::all_of(cells, [](std::string_view cell) {
           return IsMissing(cell) || StartsLikeNumber(cell);
         });
}

absl::Status NotANumber(const Line& line, size_t position, std::string_view cell, bool first_row) {
  return Invalid(AtLine(line.number, Quote(cell), " in column ", position + 1, " is not a number"),
                 StartsLikeNumber(cell) ? "; numbers take no units or thousands separators" : "",
                 first_row ? "; if the line is a heading, start it with # and a space" : "");
}

// Records the cells that use one kind of decimal mark.
struct MarkUse {
  void Note(const Line& at, std::string_view cell, char mark) {
    const size_t position = cell.find(mark);
    if (position == kNone) return;
    if (line == 0) line = at.number, first = cell;
    const size_t start = cell.find_first_of("0123456789");
    may_be_thousands &= start < position && position - start <= 3 && cell[start] != '0' &&
                        cell.size() - position == 4 && cell.find_first_of("eEdD") == kNone;
  }

  uint64_t line = 0;  // Of the first such cell, or 0 if there is none.
  std::string_view first;
  bool may_be_thousands = true;  // All are like 1,234.
};

absl::StatusOr<char> ChooseMark(const MarkUse& point, const MarkUse& comma, char separator,
                                std::vector<std::string>& warnings) {
  if (comma.line == 0) {
    if (separator == ';' && point.line != 0 && point.may_be_thousands) {
      warnings.push_back(AtLine(point.line, "the point in ", Quote(point.first),
                                " is read as a decimal mark, not as a thousands separator"));
    }
    return '.';
  }
  if (point.line != 0) {
    return Invalid(AtLine(comma.line, Quote(comma.first), " has a comma, and ", Quote(point.first)),
                   " on line ", point.line,
                   " a point; use one decimal mark and no thousands separators");
  }
  if (separator != ';' && comma.may_be_thousands) {
    return Invalid(AtLine(comma.line, "the comma in ", Quote(comma.first),
                          " may mark decimals or thousands; use a decimal point, or no mark"));
  }
  return ',';
}

// Checks every cell of `layout.rows`, and fills in the columns and the decimal mark.
absl::Status CheckCells(CsvLayout& layout, std::vector<std::string>& warnings) {
  std::vector<uint64_t> filled_at;  // For each position, the first line that has something there.
  std::vector<uint64_t> integers;
  Line shortest;
  size_t shortest_width = SIZE_MAX;
  MarkUse point;
  MarkUse comma;
  for (const Line& row : layout.rows) {
    const Cells cells = SplitCells(row.text, layout.separator);
    if (cells.size() < shortest_width) shortest = row, shortest_width = cells.size();
    filled_at.resize(std::max(filled_at.size(), cells.size()));
    integers.resize(filled_at.size());
    for (size_t i = 0; i < cells.size(); ++i) {
      if (filled_at[i] == 0 && !cells[i].empty()) filled_at[i] = row.number;
      if (IsMissing(cells[i])) continue;
      const std::optional<Number> number = ParseWithEitherMark(cells[i]);
      if (!number) return NotANumber(row, i, cells[i], &row == layout.rows.data());
      if (number->integer) ++integers[i];
      point.Note(row, cells[i], '.');
      comma.Note(row, cells[i], ',');
    }
  }
  for (size_t i = 0; i < filled_at.size(); ++i) {
    if (filled_at[i] == 0) continue;
    if (i >= shortest_width) {
      return Invalid(AtLine(shortest.number, "it ends after column ", shortest_width, ", but line ",
                            filled_at[i], " has a column ", i + 1));
    }
    layout.columns.push_back({i, integers[i] == layout.rows.size()});
  }
  if (layout.columns.empty()) return Invalid("it has no numbers");
  LUTD_ASSIGN_OR_RETURN(layout.decimal_mark, ChooseMark(point, comma, layout.separator, warnings));
  return absl::OkStatus();
}

// Whether the cell is like "FF", which would be a number with 0x before it.
bool IsBareHex(std::string_view cell) {
  return cell.size() > 1 && std::ranges::all_of(cell, absl::ascii_isxdigit) &&
         (std::ranges::none_of(cell, absl::ascii_islower) ||
          std::ranges::none_of(cell, absl::ascii_isupper));
}

// Two columns of integers may be one with decimal commas.
void WarnOfDecimalCommas(const CsvLayout& layout, bool has_one_name,
                         std::vector<std::string>& warnings) {
  if (layout.separator != ',' || layout.columns.size() != 2 ||
      !std::ranges::all_of(layout.columns, &CsvColumn::integers)) {
    return;
  }
  const auto row = std::ranges::find_if(layout.rows, [&](const Line& line) {
    const Cells cells = SplitCells(line.text, ',');
    const bool pads = cells[1].size() > 1 && cells[1][0] == '0' && absl::ascii_isdigit(cells[1][1]);
    return has_one_name || cells[0] == "-0" || pads;
  });
  if (row == layout.rows.end()) return;
  warnings.push_back(AtLine(row->number, Quote(row->text),
                            " is read as two columns; if its comma is a decimal mark, end the ",
                            "line with a semicolon"));
}

// pandas numbers the columns of an array that has no names.
void WarnOfColumnNumbers(const CsvLayout& layout, std::vector<std::string>& warnings) {
  const Line& first = layout.rows[0];
  Cells cells = SplitCells(first.text, layout.separator);
  if (cells[0].empty()) cells.erase(cells.begin());
  if (cells.size() < 2 || std::ranges::all_of(layout.columns, &CsvColumn::integers)) return;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i)) return;
  }
  warnings.push_back(AtLine(first.number, Quote(first.text),
                            " is read as a row; if it numbers the columns, start it with #"));
}

}  // namespace

absl::StatusOr<CsvLayout> FindLayout(std::span<const Line> lines,
                                     std::vector<std::string>& warnings) {
  if (lines.empty()) return Invalid("it has no numbers");
  CsvLayout layout;
  layout.separator = FindSeparator(lines);
  const size_t last_row_width = SplitCells(lines.back().text, layout.separator).size();
  Cells header;  // The last one.
  Line header_line;
  bool named_before = false;  // Whether the header before that one named every column.
  std::vector<uint64_t> headers_with_numbers;
  uint64_t empty_line = 0;  // The first that follows a row.
  for (const Line& line : lines) {
    const Cells cells = SplitCells(line.text, layout.separator);
    // In a file of one column, "" is how a writer tells an empty cell from a blank line.
    if (std::ranges::all_of(cells, &std::string_view::empty) && line.text != R"("")") {
      if (empty_line == 0 && !layout.rows.empty() && cells.size() > 1) empty_line = line.number;
    } else if (layout.rows.empty() && IsHeader(cells, last_row_width)) {
      named_before = IsFullHeader(header, cells.size());
      header = cells;
      header_line = line;
      if (std::ranges::any_of(cells, IsNumber) || std::ranges::all_of(cells, IsBareHex)) {
        headers_with_numbers.push_back(line.number);
      }
    } else {
      layout.rows.push_back(line);
    }
  }
  if (layout.rows.empty()) {
    if (header.empty()) return Invalid("it has no numbers");
    return Invalid("it has no row of numbers; line ", header_line.number, " starts with ",
                   Quote(header[0]));
  }
  // Between the columns' names and the rows, a word among numbers is more likely a damaged row.
  if (named_before && header.size() == last_row_width && std::ranges::any_of(header, IsNumber)) {
    return NotANumber(header_line, 0, header[0], /*first_row=*/true);
  }
  LUTD_RETURN_IF_ERROR(CheckCells(layout, warnings));

  if (!headers_with_numbers.empty()) {
    warnings.push_back(AtLine(headers_with_numbers.back(),
                              "a heading with numbers in it is left out (",
                              headers_with_numbers.size(), " in all)"));
  }
  if (empty_line != 0 && empty_line < layout.rows.back().number) {
    warnings.push_back(AtLine(empty_line, "rows whose cells are all empty are left out"));
  }
  WarnOfDecimalCommas(layout, header.size() == 1, warnings);
  WarnOfColumnNumbers(layout, warnings);
  return layout;
}

}  // namespace lutd::formats
