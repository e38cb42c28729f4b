#include "client/formats/csv_cells.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"

namespace lutd::formats {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::optional<Number> ParseWithAnyMark(std::string_view cell) {
  if (cell.ends_with(',')) return std::nullopt;  // As in "1, 2", split at its space.
  const std::optional<Number> number = ParseGrouped(cell, '.');
  return number ? number : ParseGrouped(cell, ',');
}

// A word has a letter before any digit, and does not end in a fraction as O.5 and "about 1.5" do.
bool IsWord(std::string_view cell) {
  if (cell.find_first_not_of("0123456789Ool") == std::string_view::npos) return false;  // A typo.
  const size_t mark = cell.find_last_not_of(kDigits);
  if (mark + 1 < cell.size() && (cell[mark] == '.' || cell[mark] == ',')) return false;
  if (cell.starts_with('#') || cell.starts_with("Err:") || cell == "n.a.") return false;
  const auto* const bytes = reinterpret_cast<const uint8_t*>(cell.data());
  UChar32 previous = 0;
  for (size_t at = 0; at < cell.size();) {
    UChar32 c = 0;
    U8_NEXT(bytes, at, cell.size(), c);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (u_isdigit(c) != 0) return false;
    if (c == '[' || (U_GET_GC_MASK(c) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_CN_MASK)) != 0)
      return true;
    // One lost character of a code page may be a dash or a currency sign. Two make a word.
    if (c > 0x7f && previous == 0xfffd) return true;
    previous = c;
  }
  return false;
}

}  // namespace

bool IsMissing(std::string_view cell) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"NA", "<NA>", "N/A", "n/a", "#N/A", "null", "NULL", "None"});
  return cell.empty() || (!absl::ascii_isdigit(cell[0]) && std::ranges::count(kWords, cell) != 0);
}

std::optional<Number> ParseGrouped(std::string_view cell, char decimal_mark) {
  if (const std::optional<Number> number = ParseNumber(cell, decimal_mark)) return number;
  const size_t start = cell.find_first_of(kDigits);
  const size_t end = cell.find_first_not_of(kDigits, start);
  if (end == std::string_view::npos || end - start > 3 || cell[start] == '0') return std::nullopt;
  std::string plain(cell.substr(0, end));
  cell.remove_prefix(end);
  for (const std::string_view separator :
       {decimal_mark == '.' ? "," : ".", " ", "\u00a0", "\u202f", "'", "\u2019"}) {
    if (!cell.starts_with(separator)) continue;
    for (; cell.starts_with(separator); cell.remove_prefix(3)) {
      cell.remove_prefix(separator.size());
      if (std::min(cell.find_first_not_of(kDigits), cell.size()) != 3) return std::nullopt;
      plain += cell.substr(0, 3);
    }
    return ParseNumber(plain.append(cell), decimal_mark);
  }
  return std::nullopt;
}

CellKind KindOf(std::string_view cell) {
  if (IsMissing(cell)) return CellKind::kMissing;
  if (ParseWithAnyMark(cell)) return CellKind::kNumber;
  return IsWord(cell) ? CellKind::kWord : CellKind::kDamaged;
}

Tally::Tally(const Cells& line) {
  for (const Cell& cell : line) Add(cell);
}

void Tally::Add(const Cell& cell) {
  const std::optional<Number> number = ParseWithAnyMark(cell.text);
  const CellKind kind = number ? CellKind::kNumber : KindOf(cell.text);
  if (cells++ == 0) first = kind;
  if (!cell.text.empty()) ++filled;
  if (cell.quoted && cell.text.find(',') == std::string_view::npos) ++quoted;
  if (kind == CellKind::kWord) ++words;
  if (kind == CellKind::kWord || kind == CellKind::kDamaged) ++text;
  if (!number) return;
  integers &= number->integer;
  fractions |= !number->integer && !std::isnan(number->value);
  if (numbers++ == 0) {
    counts_from = number->value;
  } else {
    rising &= number->value > last_;
    falling &= number->value < last_;
    if (number->value != last_ + 1) counts_from.reset();
  }
  if (!integers) counts_from.reset();
  last_ = number->value;
}

Sample TakeSample(const Lines& lines, std::optional<char> delimiter) {
  constexpr size_t kEnoughLines = 1000;
  constexpr size_t kEnoughBytes = 300;
  Sample sample;
  std::string_view heading;
  const auto has_tabs = [](std::string_view text) {
    return Trim(text).find('\t') != std::string_view::npos;
  };
  const auto tally_of = [&](std::string_view text, char by) {
    // Between tabs, a space is part of a cell. So is a comma, if the heading has tabs.
    const bool has_gap = text.starts_with('\t') || text.ends_with('\t');
    const bool is_in_cell =
        !delimiter && (by == ' ' ? has_tabs(text) : by == ',' && has_tabs(heading) && has_gap);
    return is_in_cell ? Tally() : Tally(Cells(text.substr(0, kEnoughBytes), by));
  };
  const std::string candidates = delimiter ? std::string(1, *delimiter) : ";|\t, ";
  std::vector<std::string_view> rows;
  for (Lines line = lines; !line.done() && rows.size() < kEnoughLines; ++line) {
    const auto has_numbers = [&](char by) { return tally_of(line->text, by).numbers > 0; };
    if (std::ranges::any_of(candidates, has_numbers)) rows.push_back((sample.row = *line).text);
    if (rows.empty()) heading = line->text;
  }
  // A title may hold any punctuation, so a line with text counts only if it is the last.
  const auto rank = [&](char by) {
    const Tally last = tally_of(sample.row.text, by);
    bool splits = by == ',';  // A file of one column counts as having commas.
    size_t clean_rows = 0;
    size_t numbers = last.numbers;
    for (const std::string_view row : rows) {
      const Tally tally = tally_of(row, by);
      splits |= tally.cells > 1 && tally.numbers > 0;
      if (tally.numbers > 0 && tally.text == 0) ++clean_rows, numbers += tally.numbers;
    }
    return std::tuple(splits, clean_rows, numbers, SIZE_MAX - last.text);
  };
  sample.delimiter = *std::ranges::max_element(candidates, {}, rank);
  return sample;
}

}  // namespace lutd::formats
