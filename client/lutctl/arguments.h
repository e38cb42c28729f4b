// Parsing the words of lutctl's command line that have a syntax of their own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "lutd/info.h"
#include "lutd/tensor.h"

namespace lutd::lutctl {

// The generations that --if-generation requires, by table.
using Conditions = std::map<std::string, uint64_t>;

struct HotRows {
  std::map<std::string, RowRange> by_table;
  std::optional<RowRange> others;  // For the tables that are not in `by_table`.
};

// [NAME=]FILE[#TENSOR]
struct TableFile {
  std::optional<std::string> name;
  formats::Source source;
};

// FILE[#TENSOR], or - for standard input.
formats::Source ParseInput(const std::string& word);

TableFile ParseTableFile(const std::string& word);

// Returns the names of the tables, or nothing if only reading a file would tell.
std::optional<std::vector<std::string>> TableNames(const std::vector<TableFile>& files);

absl::StatusOr<Tensor> ParseIndices(const std::vector<std::string>& words);
absl::StatusOr<Conditions> ParseConditions(const std::vector<std::string>& words);
absl::StatusOr<HotRows> ParseHotRows(const std::vector<std::string>& words);

// Takes rollback's NAME... [GENERATION], and removes the generation. Returns 0 if there is none.
absl::StatusOr<uint64_t> TakeGeneration(std::vector<std::string>& words);

// Refuses an option that names a table which is not among those `changed`.
absl::Status CheckNamedTables(const Conditions& conditions, const HotRows& hot,
                              const std::vector<std::string>& changed);

}  // namespace lutd::lutctl
