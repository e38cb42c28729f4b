// What the cells of a text file hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "client/formats/numbers.h"

namespace lutd::formats {

bool Has(std::string_view text, auto part) { return text.find(part) != std::string_view::npos; }

// With no `decimal` mark given, takes either. With one, also takes thousands separators, as in
// 1,234.5 or 1.234,5 or 1 234,5 or 1'234.5.
std::optional<Number> ParseCell(std::string_view cell, std::optional<char> decimal);

// Whether a word that starts with '#' is a colour, or a spreadsheet's error such as #DIV/0!.
bool IsHashValue(std::string_view word);

// A missing cell is empty, or a word such as NA. A damaged one, such as 1O, $5, - or #REF!, is not
// a number, and is not fit to be a name either.
enum class CellKind : uint8_t { kMissing, kNumber, kWord, kDamaged };
CellKind KindOf(std::string_view cell);

// A summary of the cells of a line or a column.
struct Tally {
  void Add(std::string_view cell, bool is_quoted);

  size_t cells = 0;
  size_t filled = 0;  // Cells that are not empty.
  size_t indent = 0;  // Empty cells before the first that is filled.
  size_t numbers = 0;
  size_t words = 0;
  size_t text = 0;    // Words and damaged cells.
  size_t quoted = 0;  // Cells in quotes that no comma made necessary.
  CellKind first = CellKind::kMissing;

  // Of the numbers alone:
  bool integers = true;
  bool fractions = false;  // Whether any is neither an integer nor NaN.
  bool rising = true;
  bool falling = true;
  std::optional<long double> counts_from;  // The first, if each is an integer one above the last.
  long double last = 0;
};

}  // namespace lutd::formats
