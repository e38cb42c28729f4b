// Finds where a text file's heading ends and its rows begin.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/csv_cells.h"
#include "client/formats/lines.h"
#include "common/macros.h"
#include "lutd/files.h"

namespace lutd::formats {

struct CsvRows {
  Cells CellsOf(const Line& line, size_t first_column = 0) const {
    return {line.text, delimiter, first_column};
  }
  Tally TallyOf(const Line& line) const { return Tally(CellsOf(line)); }
  Tally TallyOfColumn(size_t column) const;

  bool IsRow(const Line& line) const;
  // Calls `visit` with each row's line, until it returns an error.
  absl::Status ForEach(const auto& visit) const {
    for (const Line& line : body) {
      if (IsRow(line)) LUTD_RETURN_IF_ERROR(visit(line));
    }
    return absl::OkStatus();
  }

  Lines file;         // From the line that --header names.
  Lines body = file;  // All that follows the heading.
  char delimiter = ',';
  Line sample = {};                // A typical row, from far enough down not to be a heading.
  size_t width = 0;                // How many cells it has.
  std::vector<bool> is_text = {};  // Whether each of them holds text.
  Line heading = {};               // Its number is 0 if there is none.
  Line units = {};                 // A line with gaps in it, under the heading.
  Line first = {};                 // The first row.
};

// The flag that makes a heading of this line.
std::string HeaderFlag(const Line& line);

absl::StatusOr<CsvRows> FindRows(std::string_view text, const ReadOptions& options);

}  // namespace lutd::formats
