// Which cells of a text file make up its table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/csv_rows.h"

namespace lutd::formats {

struct CsvLayout {
  // Calls `visit` with each cell that is read, and its slot: its place among those cells.
  absl::Status ForEachCell(Cells cell, const auto& visit) const {
    // A matrix's heading may lack its corner, and so start in the second column.
    size_t slot = cell->column > 0 && is_read[0] ? 1 : 0;
    for (; !cell.done() && cell->column < is_read.size(); ++cell) {
      if (!is_read[cell->column]) continue;
      if (const auto range = slots.find(cell->column); range != slots.end()) slot = range->second;
      LUTD_RETURN_IF_ERROR(visit(*cell, slot++));
    }
    return absl::OkStatus();
  }

  Cells Names() const { return rows.CellsOf(rows.heading, first_named); }

  // An error that says where the cell is, and then `why`.
  absl::Status BadCell(const Line& line, const Cell& cell, const std::string& why) const;

  CsvRows rows;
  uint64_t row_count = 0;
  size_t first_named = 0;               // 1 if the heading has no cell over the rows' labels.
  std::vector<bool> is_read = {};       // For each column. Every row has all that are read.
  std::map<size_t, size_t> slots = {};  // By the first column of each range in --columns.
  size_t column_count = 0;              // Of those that are read.
  bool is_matrix = false;               // The heading holds the knots of a second axis.
};

absl::StatusOr<CsvLayout> FindLayout(std::string_view text, const ReadOptions& options);

}  // namespace lutd::formats
