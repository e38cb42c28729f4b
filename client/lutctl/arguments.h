// Parsing the words of lutctl's command line that have a syntax of their own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/info.h"
#include "lutd/tensor.h"

namespace lutd {

// Required generations, by table.
using Conditions = std::map<std::string, uint64_t>;

struct HotRows {
  std::map<std::string, RowRange> by_table;
  std::optional<RowRange> others;
};

// FILE or FILE#TENSOR.
struct Source {
  std::string path;
  std::optional<std::string> tensor = std::nullopt;
};

// [NAME=]FILE[#TENSOR]
struct TableFile {
  std::optional<std::string> name;
  Source source;
};

Source ParseSource(const std::string& word);
TableFile ParseTableFile(const std::string& word);

// Null if it takes reading a file to know them.
std::optional<std::vector<std::string>> TableNames(const std::vector<TableFile>& files);

absl::StatusOr<Tensor> ParseIndices(const std::vector<std::string>& words);
absl::StatusOr<Conditions> ParseConditions(const std::vector<std::string>& words);
absl::StatusOr<HotRows> ParseHotRows(const std::vector<std::string>& words);

// Refuses an option that names a table which is not among those `changed`.
absl::Status CheckNamedTables(const Conditions& conditions, const HotRows& hot,
                              const std::vector<std::string>& changed);

}  // namespace lutd
