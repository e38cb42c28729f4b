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
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd::lutctl {

// The generations that --if-generation requires, by table.
using Conditions = std::map<std::string, uint64_t>;

// What a flag of the form [NAME=]VALUE says, which may be repeated.
template <class T>
struct PerTable {
  // Returns null if the flag says nothing for that table.
  const T* For(const std::string& name) const {
    if (const auto own = by_table.find(name); own != by_table.end()) return &own->second;
    return others ? &*others : nullptr;
  }
  T Or(const std::string& name, T otherwise) const {
    const T* const value = For(name);
    return value == nullptr ? otherwise : *value;
  }

  std::map<std::string, T> by_table;
  std::optional<T> others;  // For the tables that are not in `by_table`.
};

// The flags of a put that may differ between its tables.
struct TableFlags {
  PerTable<RowRange> hot;
  PerTable<std::string> keys;          // A file.
  PerTable<std::string> default_rows;  // A file, or numbers.
  PerTable<Quantization> quantize;
  PerTable<Quantization> packed;
};

// The same, as they were typed.
struct TableFlagWords {
  std::vector<std::string> hot;
  std::vector<std::string> keys;
  std::vector<std::string> default_rows;
  std::vector<std::string> quantize;
  std::vector<std::string> packed;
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
absl::StatusOr<TableFlags> ParseTableFlags(const TableFlagWords& words);

// Takes rollback's NAME... [GENERATION], and removes the generation. Returns 0 if there is none.
absl::StatusOr<uint64_t> TakeGeneration(std::vector<std::string>& words);

// Refuses an option that names a table which is not among those `changed`.
absl::Status CheckNamedTables(const Conditions& conditions, const TableFlags& flags,
                              const std::vector<std::string>& changed);

}  // namespace lutd::lutctl
