// Splits a text file into lines, and a line into cells.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lutd::formats {

struct Line {
  uint64_t number = 0;  // From 1, as an editor counts.
  std::string_view text;
};

// A spreadsheet's cells may start with '#', and its rows may be nothing but tabs.
enum class Dialect : uint8_t { kPlain, kSpreadsheet };

// Returns the lines that hold more than a comment, without their comments. They point into `bytes`,
// which is first turned into UTF-8 if its byte-order mark says UTF-16.
absl::StatusOr<std::vector<Line>> ContentLines(std::string& bytes, Dialect dialect);

std::string_view Trim(std::string_view text);

// Splits at each `separator` outside double quotes, and takes spaces and quotes off the cells. A
// space as the separator stands for any run of spaces and tabs.
std::vector<std::string_view> SplitCells(std::string_view line, char separator);

}  // namespace lutd::formats
