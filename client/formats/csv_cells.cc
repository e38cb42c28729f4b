#include "client/formats/csv_cells.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"

namespace lutd::formats {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::optional<Number> ParseInAnyNotation(std::string_view cell) {
  if (cell.ends_with(',')) return std::nullopt;  // As in "1, 2", split at its space.
  const std::optional<Number> number = ParseCell(cell, '.');
  return number || cell.find_first_of(".,") == std::string_view::npos ? number
                                                                      : ParseCell(cell, ',');
}

// A word has a letter before any digit, and does not end in a fraction as O.5 and "about 1.5" do.
bool IsWord(std::string_view cell) {
  if (cell.find_first_not_of("0123456789Ool") == std::string_view::npos) return false;  // A typo.
  const size_t mark = cell.find_last_not_of(kDigits);
  if (mark + 1 < cell.size() && Has(".,", cell[mark])) return false;
  if (cell.starts_with('#') || cell.starts_with("Err:") || cell == "n.a.") return false;
  const auto* const bytes = reinterpret_cast<const uint8_t*>(cell.data());
  for (size_t at = 0, strays = 0; at < cell.size();) {
    const uint8_t byte = bytes[at];
    UChar32 c = 0;
    U8_NEXT(bytes, at, cell.size(), c);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (u_isdigit(c) != 0) return false;
    if (c == '[' ||
        (U_GET_GC_MASK(c < 0 ? byte : c) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_CN_MASK)) != 0)
      return true;
    // Of a code page's bytes, which are not UTF-8, one may be a dash or a currency sign.
    if ((c < 0 || c == 0xfffd) && ++strays == 2) return true;
  }
  return false;
}

CellKind KindOfNonNumber(std::string_view cell) {
  constexpr auto kMissing = std::to_array<std::string_view>(
      {"", "NA", "<NA>", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N"});
  if (std::ranges::find(kMissing, cell) != kMissing.end()) return CellKind::kMissing;
  return IsWord(cell) ? CellKind::kWord : CellKind::kDamaged;
}

}  // namespace

std::optional<Number> ParseCell(std::string_view cell, std::optional<char> decimal) {
  uint64_t digits = 0;  // A short cut for the commonest cell.
  if (std::from_chars(cell.begin(), cell.end(), digits) == std::from_chars_result{cell.end(), {}}) {
    return Number{static_cast<long double>(digits), true};
  }
  if (!decimal) return ParseNumber(cell, Has(cell, ',') ? ',' : '.');
  if (const std::optional<Number> number = ParseNumber(cell, *decimal)) return number;
  const size_t start = cell.find_first_of(kDigits);
  const size_t end = cell.find_first_not_of(kDigits, start);
  if (end == std::string_view::npos || end - start > 3 || cell[start] == '0') return std::nullopt;
  std::string plain(cell.substr(0, end));
  cell.remove_prefix(end);
  for (const std::string_view separator :
       {decimal == '.' ? "," : ".", " ", "\u00a0", "\u202f", "'", "\u2019"}) {
    if (!cell.starts_with(separator)) continue;
    for (; cell.starts_with(separator); cell.remove_prefix(3)) {
      cell.remove_prefix(separator.size());
      if (std::min(cell.find_first_not_of(kDigits), cell.size()) != 3) return std::nullopt;
      plain += cell.substr(0, 3);
    }
    return ParseNumber(plain.append(cell), *decimal);
  }
  return std::nullopt;
}

bool IsHashValue(std::string_view word) {
  const bool is_error =
      word == "#NV" || (word.size() > 3 && (Has(word, '/') || Has("!?", word.back())));
  return (is_error && std::ranges::none_of(word, absl::ascii_islower)) ||
         ((word.size() == 7 || word.size() == 9) &&
          std::ranges::all_of(word.substr(1), absl::ascii_isxdigit));
}

CellKind KindOf(std::string_view cell) {
  return ParseInAnyNotation(cell) ? CellKind::kNumber : KindOfNonNumber(cell);
}

void Tally::Add(std::string_view cell, bool is_quoted) {
  const std::optional<Number> number = ParseInAnyNotation(cell);
  const CellKind kind = number ? CellKind::kNumber : KindOfNonNumber(cell);
  if (cells++ == 0) first = kind;
  if (!cell.empty() && filled++ == 0) indent = cells - 1;
  if (is_quoted && !Has(cell, ',')) ++quoted;
  if (kind == CellKind::kWord) ++words;
  if (kind == CellKind::kWord || kind == CellKind::kDamaged) ++text;
  if (!number) return;
  integers &= number->integer;
  fractions |= !number->integer && !std::isnan(number->value);
  if (numbers++ == 0) counts_from = number->value;
  rising &= numbers == 1 || number->value > last;
  falling &= numbers == 1 || number->value < last;
  if (!integers || (numbers > 1 && number->value != last + 1)) counts_from.reset();
  last = number->value;
}

}  // namespace lutd::formats
