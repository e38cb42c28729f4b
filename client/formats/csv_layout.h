// Working out how a text file lays its numbers out.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/lines.h"

namespace lutd::formats {

struct CsvColumn {
  size_t position = 0;   // Its index among a row's cells.
  bool integers = true;  // Whether every cell is an integer, and none is missing.
};

struct CsvLayout {
  char separator = ' ';
  char decimal_mark = '.';
  std::vector<Line> rows;          // At least one. Each has a cell in every column.
  std::vector<CsvColumn> columns;  // Those that are not wholly empty: at least one.
};

// On success, each cell of the layout is missing, or a number with the layout's decimal mark.
absl::StatusOr<CsvLayout> FindLayout(std::span<const Line> lines,
                                     std::vector<std::string>& warnings);

}  // namespace lutd::formats
