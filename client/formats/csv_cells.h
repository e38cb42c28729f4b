// What the cells of a text file hold, and which delimiter parts them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "client/formats/lines.h"
#include "client/formats/numbers.h"

namespace lutd::formats {

// Whether the cell is empty, or a word such as NA that stands for empty.
bool IsMissing(std::string_view cell);

// Like ParseNumber, and also takes thousands separators: 1,234.5 or 1.234,5 or 1 234,5 or 1'234.5.
std::optional<Number> ParseGrouped(std::string_view cell, char decimal_mark);

// A damaged cell, such as 1O, $5, - or #REF!, is not a number, and is not fit to be a name either.
enum class CellKind : uint8_t { kMissing, kNumber, kWord, kDamaged };
CellKind KindOf(std::string_view cell);

// The counts by which a line is judged to be a heading or a row.
struct Tally {
  Tally() = default;
  explicit Tally(const Cells& line);

  size_t cells = 0;
  size_t filled = 0;  // Cells that are not empty.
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

  void Add(const Cell& cell);
  bool monotonic() const { return rising || falling; }

 private:
  long double last_ = 0;
};

struct Sample {
  char delimiter = ',';
  Line row;  // One with a number, and far enough down not to be a heading.
};

// Unless it is given, the delimiter is the one that yields the most numbers from the rows.
Sample TakeSample(const Lines& lines, std::optional<char> delimiter);

}  // namespace lutd::formats
