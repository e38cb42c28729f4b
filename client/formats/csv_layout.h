// Which cells of a text file make up its table. A line or a column is left out only if it cannot
// be data. Where it might be, the file is refused with the flag that settles it.
//
// FindRows takes the delimiter from the rows, and then the heading from the lines above them.
// FindColumns holds the heading against the rows, to tell labels from data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/csv_cells.h"
#include "client/formats/lines.h"
#include "common/macros.h"
#include "lutd/files.h"

namespace lutd::formats {

// The lines of a table, and how they are split.
struct CsvRows {
  Cells CellsOf(const Line& line, size_t first_column = 0) const {
    return {line.text, delimiter, first_column};
  }
  Tally TallyOf(const Line& line) const;
  Tally TallyOfColumn(size_t column) const;
  bool IsRow(const Line& line) const;

  Lines file;         // From the line that --header names.
  Lines body = file;  // All that follows the heading.
  char delimiter = ',';
  Line sample = {};   // A row from far enough down not to be a heading.
  size_t width = 0;   // How many cells it has.
  Line heading = {};  // The line with the columns' names. Its number is 0 if there is none.
  Line lowest = {};   // The heading's last line, which may hold units.
  Line first = {};    // The first row.
};

// How often something happened, and where it first did.
struct Occurrences {
  void Add(const Line& at, const Cell& in) {
    if (count++ == 0) line = at.number, cell = in.text;
  }

  uint64_t count = 0;
  uint64_t line = 0;
  std::string_view cell;
};

using ColumnRange = std::pair<size_t, size_t>;  // The first, and the one after the last.

struct CsvLayout : CsvRows {
  // Calls `visit` with the line, each cell of it that is read, and its slot: its place among those.
  absl::Status ForEachCell(const Line& line, const auto& visit) const {
    const size_t first_column = line.number <= lowest.number ? first_named : 0;
    Cells cells = CellsOf(line, first_column);
    size_t slot = 0;
    for (const auto& [begin, end] : ranges) {
      if (slot > 0 && begin <= cells->column) cells = CellsOf(line, first_column);
      for (size_t column = begin; column < end; ++column) {
        if (in_use[column]) LUTD_RETURN_IF_ERROR(visit(line, cells.Seek(column), slot++));
      }
    }
    return absl::OkStatus();
  }

  // An error that names the line, the cell and its column.
  absl::Status BadCell(const Line& line, const Cell& cell, const std::string& why) const;

  // Whether the row labels are integers that do not just count the rows.
  bool LabelsMayBeKeys() const;

  // The heading. With none, the comment right above the rows if it has a word for each column, as
  // numpy.savetxt writes a heading.
  std::optional<Line> Names() const;

  uint64_t row_count = 0;
  size_t column_count = 0;               // Of those that are read.
  size_t coordinates = 0;                // How many of them come before the values.
  std::vector<bool> in_use = {};         // For each column: whether it has a name or a value.
  std::vector<ColumnRange> ranges = {};  // The columns to read, if they are in use.
  std::optional<size_t> key_column = std::nullopt;  // It is read apart, and is not `in_use`.
  size_t labels = 0;       // How many of the first columns are left out unasked, as row labels.
  size_t first_named = 0;  // 1 if the heading has no cell over the rows' labels.
  bool has_names = false;  // The heading has a cell for each column.
  bool is_matrix = false;  // The heading holds the knots of a second axis.
};

absl::StatusOr<CsvRows> FindRows(std::string_view text, const ReadOptions& options);
absl::StatusOr<CsvLayout> FindColumns(const CsvRows& rows, const ReadOptions& options);

// Reads the key column, or if there is none, all cells. `distinct` refuses a duplicate.
absl::StatusOr<Tensor> ReadKeyCells(const CsvLayout& layout, std::optional<char> decimal,
                                    bool distinct, std::vector<std::string>& warnings);

// The flag that makes a heading of this line.
std::string HeaderFlag(const Line& line);

// The error for a line that may be the heading's last or the first row. `above` is the heading's
// last line in the second case.
absl::Status HeadingOrRow(const Line& line, const Line& above);

}  // namespace lutd::formats
