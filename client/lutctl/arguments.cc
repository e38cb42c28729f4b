#include "client/lutctl/arguments.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "absl/strings/numbers.h"
#include "client/formats/numbers.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::lutctl {
namespace {

template <class T>
std::optional<Tensor> ParseAll(const std::vector<std::string>& words) {
  std::vector<T> values;
  for (const std::string& word : words) {
    const std::optional<T> value = formats::ParseInteger<T>(word);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return CopyOf(ViewOf(values));
}

// Splits [NAME=]VALUE. After a '/' or a '#', a '=' is part of a file's name or a tensor's.
std::pair<std::optional<std::string>, std::string> SplitName(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos || word.find_first_of("/#") < equals) return {std::nullopt, word};
  return {word.substr(0, equals), word.substr(equals + 1)};
}

// The errors of these four end a sentence about the whole word.
absl::StatusOr<RowRange> ParseRowRange(const std::string& text) {
  const size_t colon = text.find(':');
  const auto first = formats::ParseInteger<uint64_t>(text.substr(0, colon));
  const auto end = formats::ParseInteger<uint64_t>(text.substr(colon + 1));
  if (colon == std::string::npos || !first || !end) {
    return Invalid("is not [NAME=]FIRST:END, as in 0:4096");
  }
  if (*first > *end) return Invalid("ends before it starts");
  return RowRange{*first, *end};
}

absl::StatusOr<Quantization> ParseQuantization(const std::string& text) {
  using enum Quantization;
  for (const Quantization each : {kInt8, kInt4, kNone}) {
    if (NameOf(each) == text) return each;
  }
  return Invalid("is not int8, int4 or none, with or without a NAME=");
}

absl::StatusOr<Quantization> ParsePacking(const std::string& text) {
  const Quantization packing = ParseQuantization(text).value_or(Quantization::kNone);
  if (packing == Quantization::kNone)
    return Invalid("is not int8 or int4, with or without a NAME=");
  return packing;
}

absl::StatusOr<std::string> ParseNotEmpty(const std::string& text) {
  if (text.empty()) return Invalid("has no value");
  return text;
}

template <class T>
absl::Status ParsePerTable(const char* flag, const char* noun,
                           const std::vector<std::string>& words,
                           absl::StatusOr<T> (*parse)(const std::string&), PerTable<T>& into) {
  for (const std::string& word : words) {
    const auto [name, text] = SplitName(word);
    const absl::StatusOr<T> value = parse(text);
    if (!value.ok()) return WithPrefix(value.status(), flag, ": ", Quote(word), " ");
    if (!name) {
      if (into.others) return Invalid(flag, ": only one ", noun, " may go without a NAME=");
      into.others = *value;
    } else if (!into.by_table.emplace(*name, *value).second) {
      return Invalid(flag, ": ", Quote(*name), " is given twice");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckChanged(const char* flag, const auto& by_table,
                          const std::vector<std::string>& changed) {
  for (const auto& [name, value] : by_table) {
    if (std::ranges::find(changed, name) == changed.end()) {
      return Invalid(flag, ": this command does not change ", Quote(name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

formats::Source ParseInput(const std::string& word) {
  return word == "-" ? formats::Source{.path = word, .stream = &std::cin}
                     : formats::ParseSource(word);
}

TableFile ParseTableFile(const std::string& word) {
  const auto [name, file] = SplitName(word);
  return {name, ParseInput(file)};
}

std::optional<std::vector<std::string>> TableNames(const std::vector<TableFile>& files) {
  std::vector<std::string> names;
  for (const auto& [name, source] : files) {
    if (!name && !source.tensor && formats::HasNamedTensors(source.path)) {
      return std::nullopt;
    }
    names.push_back(
        name.value_or(source.tensor.value_or(std::filesystem::path(source.path).stem())));
  }
  return names;
}

absl::StatusOr<Tensor> ParseIndices(const std::vector<std::string>& words) {
  if (std::optional<Tensor> indices = ParseAll<int64_t>(words)) return *indices;
  if (std::optional<Tensor> indices = ParseAll<uint64_t>(words)) return *indices;
  for (const std::string& word : words) {
    if (formats::ParseInteger<int64_t>(word) || formats::ParseInteger<uint64_t>(word)) continue;
    return Invalid(Quote(word), " is not a 64-bit integer; for a file, use -i FILE");
  }
  return Invalid("no 64-bit type holds both negative indices and those past 2^63");
}

absl::StatusOr<Conditions> ParseConditions(const std::vector<std::string>& words) {
  Conditions conditions;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const auto generation = formats::ParseInteger<uint64_t>(word.substr(equals + 1));
    if (equals == std::string::npos || !generation) {
      return Invalid("--if-generation: ", Quote(word), " is not NAME=N");
    }
    if (!conditions.emplace(name, *generation).second) {
      return Invalid("--if-generation: ", Quote(name), " is given twice");
    }
  }
  return conditions;
}

absl::StatusOr<TableFlags> ParseTableFlags(const TableFlagWords& words) {
  TableFlags flags;
  absl::Status status = ParsePerTable("--hot", "range", words.hot, ParseRowRange, flags.hot);
  status.Update(ParsePerTable("--keys", "file", words.keys, ParseNotEmpty, flags.keys));
  status.Update(
      ParsePerTable("--default", "row", words.default_rows, ParseNotEmpty, flags.default_rows));
  status.Update(
      ParsePerTable("--quantize", "value", words.quantize, ParseQuantization, flags.quantize));
  status.Update(ParsePerTable("--packed", "value", words.packed, ParsePacking, flags.packed));
  if (!status.ok()) return status;
  return flags;
}

absl::StatusOr<uint64_t> TakeGeneration(std::vector<std::string>& words) {
  if (words.size() < 2 || words.back().find_first_not_of("+-0123456789") != std::string::npos) {
    return 0;
  }
  uint64_t generation = 0;
  if (!absl::SimpleAtoi(words.back(), &generation) || generation == 0) {
    return Invalid(Quote(words.back()), " is not a generation, which counts from 1");
  }
  words.pop_back();
  return generation;
}

absl::Status CheckNamedTables(const Conditions& conditions, const TableFlags& flags,
                              const std::vector<std::string>& changed) {
  LUTD_RETURN_IF_ERROR(CheckChanged("--if-generation", conditions, changed));
  LUTD_RETURN_IF_ERROR(CheckChanged("--hot", flags.hot.by_table, changed));
  LUTD_RETURN_IF_ERROR(CheckChanged("--keys", flags.keys.by_table, changed));
  LUTD_RETURN_IF_ERROR(CheckChanged("--default", flags.default_rows.by_table, changed));
  LUTD_RETURN_IF_ERROR(CheckChanged("--quantize", flags.quantize.by_table, changed));
  return CheckChanged("--packed", flags.packed.by_table, changed);
}

}  // namespace lutd::lutctl
